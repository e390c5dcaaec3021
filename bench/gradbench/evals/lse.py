"""The logarithm of a sum of exponentials."""

import mlir_ad as ad
import mlir_ad.numpy as jnp
from evals import Task, floats


def logsumexp(x):
    top = jnp.max(x)
    return top + jnp.log(jnp.sum(jnp.exp(x - top)))


def primal(given):
    return Task(logsumexp, *floats(given, "x"))


def gradient(given):
    return Task(ad.grad(logsumexp), *floats(given, "x"))
