import numpy as np
import pytest
from helpers import assert_close, normal

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import lax


def awkward_keys(dtype, n):
    random = np.random.default_rng(n)
    if dtype == "bool":
        return random.random((3, n)) < 0.5
    if "int" in dtype:
        info = np.iinfo(dtype)
        some = random.integers(info.min, info.max, n // 2 + 1, dtype)
        return random.choice([*some, *np.array([info.min, info.max, 0], dtype)], (3, n))
    some = [*normal(n // 2), 0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, np.finfo(dtype).tiny / 2]
    return random.choice(some, (3, n)).astype(dtype)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint8", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64"]
)
def test_sorts_are_stable_in_both_directions(dtype):
    for n in (1, 7, 100, 5000):
        x = awkward_keys(dtype, n)
        falling = n - 1 - np.argsort(x[:, ::-1], kind="stable")[:, ::-1]
        for mode in (ad.jit, lambda f: f):
            assert np.array_equal(mode(jnp.argsort)(x), np.argsort(x, kind="stable"))
        assert np.array_equal(jnp.argsort(x, descending=True), falling)
        assert np.array_equal(jnp.lexsort(x), np.lexsort(x))
        for k in {0, min(n, 5), n // 2}:
            assert np.array_equal(lax.top_k(x, k)[1], falling[:, :k])


def test_top_k_of_too_few_elements():
    with pytest.raises(AssertionError, match="fewer elements"):
        ad.jit(lambda x: lax.top_k(x, 3), dynamic_axes=0)(np.ones(2))


@pytest.mark.parametrize(("name", "ufunc", "start"), [
    ("sum", np.add, 0), ("prod", np.multiply, 1), ("min", np.minimum, np.inf), ("max", np.maximum, -np.inf)
])
@pytest.mark.parametrize("shape", [(9,), (40_000, 20)])
def test_segments(name, ufunc, start, shape):
    data, ids = 1 + normal(*shape) / 100, np.arange(shape[0]) ** 2 % 11 - 1
    wanted, is_kept = np.full((6, *shape[1:]), float(start)), (ids >= 0) & (ids < 6)
    ufunc.at(wanted, ids[is_kept], data[is_kept])
    function = getattr(ad.ops, f"segment_{name}")
    assert_close(ad.jit(lambda data, ids: function(data, ids, 6))(data, ids), wanted)
    assert len(function(data, ids)) == ids.max() + 1


@pytest.mark.parametrize(
    ("ties", "shares"),
    [("split", [1 / 3, 1 / 3, 0, 1 / 3]), ("first", [1, 0, 0, 0]), ("last", [0, 0, 0, 1])],
)
def test_ties_in_a_scatter(ties, shares):
    def largest(x):
        return x[:1].at[np.zeros(3, int)].max(x[1:]).sum()

    with ad.config.override(ties=ties):
        assert_close(ad.jit(ad.grad(largest))(np.array([2.0, 2, 1, 2])), np.array(shares))


def test_a_product_with_zeros():
    def product(x):
        return ad.ops.segment_prod(x, np.zeros(3, int)).sum()

    assert ad.jit(ad.hessian(product))(np.array([0.0, 0, 5])).tolist() == [[0, 5, 0], [5, 0, 0], [0] * 3]
