"""A determinant by expansion in minors, with all of its n! products."""

import numpy as np

import mlir_ad as ad
import mlir_ad.numpy as jnp
from evals import Task, floats
from mlir_ad import lax

#: The minors of a matrix up to this size are expanded together, and those of a larger one in turn.
LARGEST_BATCHED = 6


def expand(a):
    size = len(a)
    if size == 1:
        return a[0, 0]
    columns = np.array([np.delete(np.arange(size), j) for j in range(size)])

    def minor(kept):
        return expand(a[1:, kept])

    if size <= LARGEST_BATCHED:
        minors = ad.vmap(minor)(columns)
    else:
        minors = lax.map(ad.checkpoint(minor) if size == LARGEST_BATCHED + 1 else minor, columns)
    return jnp.sum((-1.0) ** np.arange(size) * a[0] * minors)


def matrix(given):
    return np.reshape(*floats(given, "A"), (given["ell"], given["ell"]))


def primal(given):
    return Task(expand, matrix(given))


def gradient(given):
    return Task(ad.grad(expand), matrix(given), encode=np.ravel)
