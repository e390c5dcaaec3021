"""At poles and kinks we are right wherever JAX is. MLIR_AD_SEEDS=first:last runs others."""

import itertools
import os

import jax
import numpy as np
import pytest
from singular_functions import POINTS, differentiate, evaluate, make

import mlir_ad as ad
import mlir_ad.numpy as jnp

jax.config.update("jax_enable_x64", True)

SEEDS = range(*map(int, os.environ.get("MLIR_AD_SEEDS", "0:30").split(":")))
FUNCTIONS_PER_TEST = 10


def derivatives(system, xp, tree, modes):
    f = lambda x, y: evaluate(xp, tree, x, y) + 0 * x  # noqa: E731
    for mode in modes:
        f = getattr(system, mode)(f)
    batched = system.vmap(f)
    return (ad.jit(batched) if system is ad else batched)(*np.transpose(POINTS))


@pytest.mark.parametrize("first", SEEDS[::FUNCTIONS_PER_TEST])
@pytest.mark.parametrize("order", [1, 2])
def test_right_wherever_jax_is(first, order):
    compared, worse = 0, []
    for tree in map(make, range(first, first + FUNCTIONS_PER_TEST)):
        truths = [differentiate(tree, point, order) for point in POINTS]
        for modes in itertools.product(["jacfwd", "jacrev"], repeat=order):
            ours, theirs = (
                derivatives(ad, jnp, tree, modes),
                derivatives(jax, jax.numpy, tree, modes),
            )
            for point, truth, got, peer in zip(POINTS, truths, ours, theirs, strict=True):
                if truth is None or truth.exception or not np.isclose(peer, truth.value):
                    continue
                compared += 1
                if not np.isclose(got, truth.value):
                    worse.append((tree, point, modes, truth.value, got))
    assert not worse, "\n".join(map(str, worse))
    assert compared >= FUNCTIONS_PER_TEST
