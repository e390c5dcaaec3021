"""Seeded random indices and shapes, against NumPy."""

import numpy as np
import pytest
from function_table import NUMPY_CASES, OTHER_CASES, arrays_of, as_function, assert_agree, namespace
from helpers import assert_close

import mlir_ad as ad
import mlir_ad.numpy as jnp


def random_key(rng, shape):
    def bound(size):
        return None if rng.random() < 0.4 else int(rng.integers(-size - 2, size + 3))

    def item(size):
        match rng.integers(5):
            case 0:
                return int(rng.integers(-size, size))
            case 1:
                return rng.integers(-size, size, [(), (3,), (2, 1), (1,)][rng.integers(4)])
            case _:
                return slice(bound(size), bound(size), [None, 2, -1, -3][rng.integers(4)])

    key = [*map(item, shape)]
    if rng.random() < 0.5:
        start, stop = sorted(rng.integers(len(shape) + 1, size=2))
        key[start:stop] = [...]
    for _ in range(rng.integers(3)):
        key.insert(rng.integers(len(key) + 1), None)
    return tuple(key)


@pytest.mark.parametrize("mode", ["eager", "jit", "dynamic"])
@pytest.mark.parametrize("seed", range(40))
def test_indexing(seed, mode):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(rng.integers(1, 6, size=rng.integers(1, 5)))
    key = random_key(rng, x.shape)
    update = rng.standard_normal(x[key].shape)
    added, replaced = x.copy(), x.copy()
    np.add.at(added, key, update)
    replaced[key] = update

    def use(x):
        value, pullback = ad.vjp(lambda x: x[key], x)
        return (
            value,
            x + pullback(jnp.zeros_like(value) + update)[0],
            x.at[key].add(update),
            x.at[key].set(update),
        )

    compiled = (
        use if mode == "eager" else ad.jit(use, dynamic_axes=0 if mode == "dynamic" else None)
    )
    assert_close(compiled(jnp.asarray(x)), (x[key], added, added, replaced))


@pytest.mark.parametrize(
    "case",
    [case for case in NUMPY_CASES + OTHER_CASES if "a" in arrays_of(case) and "a[:1]" not in case][
        ::3
    ],
)
def test_dynamic_axis_gives_the_same_or_is_refused(case):
    function, arrays = as_function(case, namespace(ad)), arrays_of(case)

    def with_gradient(a, *rest):
        values = function(a, *rest)
        return [
            *values,
            ad.grad(
                lambda a: sum(
                    (jnp.sin(y).sum() for y in function(a, *rest) if y.dtype == float), 0.0
                )
            )(a),
        ]

    axes = tuple(0 if name in ("a", "b", "c") else None for name in arrays)
    try:
        got = ad.jit(with_gradient, dynamic_axes=axes)(*arrays.values())
    except ad.errors.DynamicSizeError:
        pytest.skip("it needs the size")
    assert_agree(got, ad.jit(with_gradient)(*arrays.values()), case)
