"""Random Python functions agree with JAX under each transformation, eagerly and compiled.

`MLIR_AD_SEEDS=0:100` chooses the seeds. Hypothesis shrinks a function that fails, and prints it.
"""

import os

import hypothesis
import jax
import numpy as np
import pytest
from derivative_checks import assert_close, flatten
from hypothesis import strategies as st
from random_functions import functions

import mlir_ad as ad

jax.config.update("jax_enable_x64", True)

SEEDS = range(*map(int, os.environ.get("MLIR_AD_SEEDS", "0:4").split(":")))
FUNCTIONS_PER_SEED = 25
TOLERANCE = 1e-9


def directions(xp, arrays):
    return [xp.reshape(xp.cos(xp.arange(x.size) + i), x.shape) * 1.0 for i, x in enumerate(arrays)]


def forward(library, f):
    return lambda *xs: library.jvp(f, xs, tuple(directions(library.numpy, xs)))


def reverse(library, f):
    def pulled_back(*xs):
        ys, pullback = library.vjp(f, *xs)
        return ys, pullback(directions(library.numpy, ys))

    return pulled_back


def batched(library, f):
    xp = library.numpy
    return lambda x, *rest: library.vmap(lambda x: f(x, *rest), -1)(xp.stack([x, 0.7 * x], -1))


TRANSFORMS = {"vjp": reverse, "jvp": forward, "vmap": batched}
#: The innermost comes first.
ORDERS = ["vjp", "jvp", "vjp jvp", "vjp vjp", "jvp vjp", "vjp vmap", "vmap vjp"]


def transformed(library, function, order, is_active):
    f = function.on(library)

    def run(k, *arrays):
        def of_active(*active):
            given = iter(active)
            return f(k, *(next(given) if a else x for x, a in zip(arrays, is_active, strict=True)))

        def flat(g):
            return lambda *xs: library.tree.leaves(g(*xs))

        g = of_active
        for name in order.split():
            g = flat(TRANSFORMS[name](library, g))
        return g(*(x for x, a in zip(arrays, is_active, strict=True) if a))

    return run


def compare(function, order, mode, inactive):
    point = np.array(1), *function.point()
    is_active = [i == 0 or i not in inactive for i in range(len(function.shapes))]
    ours, theirs = (transformed(library, function, order, is_active) for library in (ad, jax))
    # Optimizing takes XLA longer than these functions run.
    theirs = jax.jit(theirs, compiler_options={"xla_backend_optimization_level": 0})
    wanted = theirs(*point)
    # Where the last bits of the input move JAX's own result, it is no reference.
    moved = theirs(point[0], *(x * (1 + 1e-15) for x in point[1:]))
    noise = np.abs(flatten(moved) - flatten(wanted)).max(initial=0)
    hypothesis.assume(noise <= TOLERANCE / 100 * np.abs(flatten(wanted)).max(initial=1))
    if mode == "dynamic":
        # A dynamic size of 1 does not broadcast.
        rows = [len(x) if x.ndim and len(x) != 1 else None for x in point]
        axes = {f"n{n}": [0 if m == n else None for m in rows] for n in rows if n is not None}
        try:
            got = ad.jit(ours, dynamic_axes=axes)(*point)
        except ad.errors.DynamicSizeError:
            got = ad.jit(ours)(*point)
    else:
        got = (ad.jit(ours) if mode == "jit" else ours)(*point)
    assert_close(order, got, wanted, TOLERANCE)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_functions(seed):
    modes = st.sampled_from(["jit", "eager", "jit", "dynamic"])
    test = hypothesis.given(functions(), st.sampled_from(ORDERS), modes, st.sets(st.integers(1, 6)))
    settings = hypothesis.settings(
        max_examples=FUNCTIONS_PER_SEED,
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    hypothesis.seed(seed)(settings(test(compare)))()
