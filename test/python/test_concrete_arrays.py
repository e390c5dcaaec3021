"""The operators, methods and elements of results, which are NumPy arrays too."""

import collections
import pickle

import ml_dtypes
import numpy as np
import pytest
import scipy.stats
from helpers import assert_close, normal

import mlir_ad as ad
import mlir_ad.numpy as jnp

REDUCTIONS = ["sum", "mean", "var", "std", "cumsum", "cumprod", "prod"]


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float32])
def test_reduction_is_ours(name, dtype):
    x = jnp.asarray(1 + normal(5000, 2) / 50, dtype)
    for got in (getattr(x, name)(0), getattr(np, name)(x, axis=0)):
        np.testing.assert_array_equal(got, getattr(jnp, name)(x, 0), strict=True)


def test_long_product_is_ours():
    x = jnp.full(100_000, 0.1, np.float32)
    assert x @ x == x.dot(x) == jnp.dot(x, x)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_integers_have_our_dtype_in_methods_and_numpys_in_its_functions(name):
    x = jnp.arange(4, dtype=np.int16)
    assert getattr(x, name)().dtype == getattr(jnp, name)(x).dtype
    assert getattr(np, name)(x).dtype == getattr(np, name)(np.asarray(x)).dtype


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x.sum(0, None, np.empty(3), False, 2.0),
        lambda x: np.mean(x, 1, out=np.empty((100, 1)), keepdims=True, where=x > -2),
        lambda x: np.std(x, ddof=1, mean=np.ones(1)),
        lambda x: np.var(x, (0, 1), correction=2),
        lambda x: np.cumsum(x, out=np.empty(300)),
        lambda x: np.sum(x, dtype=np.longdouble).astype(float),
        lambda x: np.round(x, 2),
        lambda x: np.trace(x, 1),
        lambda x: np.nanstd(x, 0) + np.median(x) + np.average(x, 0),
        lambda x: scipy.stats.describe(x)[2:],
    ],
)
def test_numpys_keywords_and_callers(use):
    assert_close(use(jnp.asarray(normal(100, 3))), use(normal(100, 3)))


def test_out_is_written_and_returned():
    x, out = jnp.ones((200, 2), np.float32), np.zeros(2)
    assert x.sum(0, out=out) is out and out.tolist() == [200, 200]
    with pytest.raises(ValueError, match="out has shape"):
        x.sum(out=out)


def test_method_stays_concrete_under_jit():
    table = jnp.ones(300)
    assert ad.jit(lambda: jnp.zeros(int(table.sum())))().shape == (300,)


def test_masked_array_of_a_result_is_written_in_place():
    masked = np.ma.masked_invalid(jnp.array([1.0, np.nan, 5.0]))
    masked *= 2
    assert (masked.tolist(), masked.std()) == ([2, None, 10], 4)


def test_element_is_a_numpy_scalar():
    element = jnp.arange(4, dtype=np.int32)[2]
    assert isinstance(element, np.int32) and {2: True}[element]
    assert repr(element) == repr(np.int32(2))
    assert ([0] * element, element * "a", range(element + 1)) == ([0, 0], "aa", range(3))
    assert pickle.loads(pickle.dumps(element)) == 2
    assert ad.jit(lambda i: i + 1)(element).dtype == np.array([element]).dtype == np.int32


def test_operators_defer_to_containers_that_define_them(run):
    class Interval(collections.namedtuple("Interval", "low high")):
        def __radd__(self, other):
            return Interval(other + self.low, other + self.high)

    class Tag:
        def __gt__(self, other):
            return "mirrored"

    x = jnp.ones(2, np.float32)
    assert (x < Tag()) == "mirrored"
    assert isinstance(run(lambda x: x + Interval(0, 1))(x), Interval)
    product = run(lambda x: x * Interval(2, 3))(x)
    assert (product.tolist(), product.dtype) == ([2, 3], np.float32)
