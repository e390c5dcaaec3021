"""The sums that the package itself has to keep accurate: cumulative ones and complex ones."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mlir_ad as ad
import mlir_ad.numpy as jnp


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.complex64])
@pytest.mark.parametrize("dynamic_axes", [None, 0])
def test_cumsum_and_its_derivatives(dtype, dynamic_axes):
    def f(x):
        value, tangent = ad.jvp(jnp.cumsum, (x,), (x,))
        return value, tangent, ad.vjp(jnp.cumsum, x)[1](x)[0][::-1]

    x = np.full(500_000, 0.1, dtype)
    wanted = complex(x[0]) * np.arange(1, len(x) + 1)
    for got in ad.jit(f, dynamic_axes=dynamic_axes)(x):
        assert got.dtype == dtype
        assert_allclose(got.astype(complex), wanted, float(ml_dtypes.finfo(dtype).eps))


def test_cumsum_of_float64_and_its_derivatives(run):
    def f(x):
        value, tangent = ad.jvp(jnp.cumsum, (x,), (x,))
        backward = ad.lax.cumsum(x, reverse=True)
        return value, tangent, ad.vjp(jnp.cumsum, x)[1](x)[0][::-1], backward[::-1]

    # A running sum of these is off by 1e-11. Ours is one of 1,024 terms, and one of as many blocks.
    x = np.full(1_000_001, 0.1)
    for got in run(f)(x):
        assert_allclose(got, 0.1 * np.arange(1, len(x) + 1), 2 * 1024 * 2.0**-53)
        assert (np.diff(got) > 0).all()


def test_complex_sums(run):
    def f(x, bias):
        slope = ad.vjp(lambda b: x + b, bias)[1](x)[0]
        return jnp.sum(x), jnp.mean(x) * len(x), x @ jnp.ones_like(x), jnp.einsum("i->", x), slope

    # A running sum of these is off by 4e-4. Ours is one of 128 terms.
    x = np.full(50_000, 0.1 - 0.1j, np.complex64)
    assert_allclose(run(f)(x, np.complex64(0)), complex(x[0]) * len(x), 128 * 2.0**-25)


def test_products_of_several_complex_operands():
    a, b, c = np.random.default_rng(0).normal(size=(3, 4, 4, 2)) @ [1, 1j]
    got = jnp.einsum("ij,jk,kl", a, b, c, optimize=[(0, 1, 2)])
    assert_allclose(got, a @ b @ c, 1e-13)


def test_repeated_additions_to_one_half_float():
    total = jnp.zeros(1, ml_dtypes.bfloat16).at[np.zeros(1024, int)].add(1)
    assert total[0] == 1024


def test_weights_of_one_bin():
    total = jnp.bincount(np.zeros(100_000, int), np.full(100_000, 0.1, np.float32))
    assert_allclose(total, 1e4, 1e-7)
