"""At poles and kinks, a derivative that exists is right or NaN, and the two modes agree.

MLIR_AD_SEEDS=first:last runs other functions.
"""

import itertools
import os

import numpy as np
import pytest
from singular_functions import POINTS, differentiate, evaluate, make

import mlir_ad as ad
import mlir_ad.numpy as jnp

SEEDS = range(*map(int, os.environ.get("MLIR_AD_SEEDS", "0:60").split(":")))
FUNCTIONS_PER_TEST = 10
XS, YS = np.transpose(POINTS)


def forward(f):
    return lambda x: ad.jvp(f, (x,), (jnp.ones_like(x),))[1]


def reverse(f):
    return ad.grad(lambda x: jnp.sum(f(x)))


def derivatives(tree, order, run):
    """In every combination of modes, each at all points."""

    def compute(x, y):
        results = []
        for modes in itertools.product([forward, reverse], repeat=order):
            f = lambda x: evaluate(jnp, tree, x, y) + 0 * x  # noqa: E731
            for mode in modes:
                f = mode(f)
            results.append(f(x))
        return results

    with np.errstate(all="ignore"):
        return np.array(run(compute)(XS, YS))


@pytest.mark.parametrize("first", SEEDS[::FUNCTIONS_PER_TEST])
@pytest.mark.parametrize("order", [1, 2])
def test_right_or_nan(first, order, run):
    numbers, wrong = 0, []
    for tree in map(make, range(first, first + FUNCTIONS_PER_TEST)):
        for point, got in zip(POINTS, derivatives(tree, order, run).T, strict=True):
            truth, got = differentiate(tree, point, order), got[~np.isnan(got)]
            if truth is None or not len(got):
                continue
            numbers += 1
            if truth.exception == "a kink of an operand with slope 0":
                continue
            if not np.allclose(got, got[0] if truth.exception else truth.value, 1e-7, 1e-7):
                wrong.append((tree, point, truth, got))
    assert not wrong, "\n".join(map(str, wrong))
    assert numbers >= FUNCTIONS_PER_TEST, "too much is NaN"
