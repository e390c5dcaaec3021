"""A function with a dynamic axis of size 0, 1 or 2 does what its static twin does, or refuses.

`MLIR_AD_FULL_AUDIT=1` checks every case of the function table, and not a seeded sample.
"""

import contextlib
import itertools
import os
import random

import numpy as np
import pytest
from function_table import NUMPY_CASES, OTHER_CASES, arrays_of, as_function, assert_agree, namespace

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import lax

REFUSALS = (TypeError, ValueError, IndexError, AssertionError)

#: Each case, with a size that its arrays have. The axes of that size become the dynamic one.
TWINS = [
    (case, size)
    for case in NUMPY_CASES + OTHER_CASES
    for size in sorted({n for x in arrays_of(case).values() for n in x.shape} & {3, 4, 7})
]
if not os.environ.get("MLIR_AD_FULL_AUDIT"):
    TWINS = random.Random(0).sample(TWINS, 60)


def outcome(function, *arrays):
    with contextlib.suppress(*REFUSALS), np.errstate(all="ignore"):
        return function(*arrays)


@pytest.mark.parametrize(("case", "size"), TWINS)
def test_twins_agree(case, size):
    static, arrays = as_function(case, namespace(ad)), [*arrays_of(case).values()]
    # A name has one axis in each array, so a square array needs a second name.
    axes = [[i for i, n in enumerate(x.shape) if n == size] + [None] * 2 for x in arrays]
    names = {f"n{k}": tuple(each[k] for each in axes) for k in range(2)}
    dynamic = ad.jit(static, dynamic_axes=names)
    for length in range(3):
        cut = [
            jnp.array(x[(*(slice(length if n == size else None) for n in x.shape), ...)])
            for x in arrays
        ]
        if (got := outcome(dynamic, *cut)) is not None:
            # Only under `jit` is an array of indices clamped.
            wanted = outcome(static, *cut) or outcome(ad.jit(static), *cut)
            assert wanted is not None, f"only the static twin refuses size {length}"
            assert_agree(got, wanted, f"size {length}")


@pytest.mark.parametrize("step", [1, 2, -1, -2])
def test_slice_bounds_count_from_the_end_when_negative(step):
    def slices(x):
        n = x.shape[0]
        bounds = [n - 1, n - 2, n - 5, 3 - n, -(n // 2)]
        return [x[key] for k in bounds for key in (np.s_[k::step], np.s_[:k:step])]

    dynamic = ad.jit(slices, dynamic_axes=0)
    for length in range(8):
        x = np.arange(float(length))
        assert_agree(dynamic(x), slices(x), f"size {length}")


@pytest.mark.parametrize(
    "index", [lambda n: 1, lambda n: -2, lambda n: n - 1, lambda n: n - 3, lambda n: n]
)
def test_python_index_is_checked(index):
    def read(x):
        return 2 * x[index(x.shape[0])]

    dynamic = ad.jit(read, dynamic_axes=0)
    for length in range(4):
        x = np.arange(1.0, length + 1)
        if -length <= index(length) < length:
            assert dynamic(x) == read(x)
        else:
            with pytest.raises(IndexError):
                dynamic(x)


@pytest.mark.parametrize(
    "f",
    [
        lambda x, n: jnp.linspace(2.0, 5.0, n, retstep=True),
        lambda x, n: jnp.linspace(2, 50, n, endpoint=False, dtype=int),
        lambda x, n: jnp.logspace(0, 2, n),
        lambda x, n: lax.pad(x, 7.0, [(1 - n, n - 1, 0)]),
        lambda x, n: jnp.diagonal(jnp.outer(x, x), n - 2),
        lambda x, n: (jnp.asarray(n == 2.0), jnp.asarray(n != np.arange(3))),
        lambda x, n: jnp.linalg.norm(x, np.inf),
        lambda x, n: ad.jit(jnp.ones, static_argnums=0)((n, 2)),
    ],
)
def test_size_as_an_argument(f):
    def static(x):
        return ad.tree.leaves(f(x, x.shape[0]))

    dynamic = ad.jit(static, dynamic_axes=0)
    for length in range(4):
        x = jnp.arange(1.0, length + 1)
        assert_agree(dynamic(x), static(x), f"size {length}")


@pytest.mark.parametrize(
    "f",
    [
        jnp.max,
        jnp.argmin,
        lambda x: jnp.pad(x, (0, x.shape[0] - 1)),
        lambda x: jnp.zeros(x.shape[0] - 1),
        lambda x: jnp.sum(jnp.ones(x.shape[0] - 1)),
        lambda x: lax.dynamic_slice(x, (0,), (1,)),
        lambda x: x[np.array([0])],
    ],
)
def test_empty_axis_is_refused_as_a_static_one_is(f):
    for function in (ad.jit(f), ad.jit(f, dynamic_axes=0)):
        with pytest.raises(REFUSALS):
            function(np.zeros(0))


@pytest.mark.parametrize("axes", [(0, None), (None, 0), {"n": (0, None), "m": (None, 0)}])
@pytest.mark.parametrize(
    "f",
    [
        jnp.add,
        jnp.dot,
        lambda x, y: jnp.broadcast_to(x, y.shape),
        lambda x, y: x.at[::-1].set(y),
        lambda x, y: x.at[y.astype(int)].add(x),
        lambda x, y: jnp.stack([x, y]),
        lambda x, y: jnp.interp(0.5, x, y),
        lambda x, y: jnp.take_along_axis(x[:, None], jnp.zeros_like(y, int)[:, None], 1),
        lambda x, y: lax.scan(lambda c, row: (c + row[0] * row[1], None), 0.0, (x, y))[0],
        lambda x, y: ad.vmap(jnp.add)(x, y),
        lambda x, y: ad.jvp(jnp.sin, (x,), (y,))[1],
    ],
)
def test_sizes_that_must_agree_are_checked(f, axes):
    dynamic, x, y = ad.jit(f, dynamic_axes=axes), jnp.arange(2.0), jnp.arange(3.0)
    assert_agree([dynamic(x, x)], [f(x, x)], "equal sizes")
    for arrays in ((x, y), (y, x)):
        with pytest.raises(REFUSALS):
            dynamic(*arrays)


def test_size_is_no_key():
    lookups = [lambda n: {2: 5.0}.get(n, 1.0), lambda n: n in {2}, lambda n: (n,) in {(2,)}]
    for lookup, size in itertools.product(lookups, (2, 3)):
        with pytest.raises(ad.errors.DynamicSizeError, match="dict or a set"):
            ad.jit(lambda x, f=lookup: f(x.shape[0]), dynamic_axes=0)(np.ones(size))
