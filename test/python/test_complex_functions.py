"""Each part of a complex function is accurate by itself, as a complex-step derivative needs."""

import mpmath
import numpy as np
import pytest

import mlir_ad as ad
import mlir_ad.numpy as jnp

FUNCTIONS = {
    **{
        name: (getattr(jnp, name), getattr(mpmath, name))
        for name in "exp expm1 log log1p sqrt sin cos tan sinh cosh tanh sign".split()  # noqa: SIM905
    },
    "abs": (jnp.abs, abs),
    "reciprocal": (jnp.reciprocal, lambda z: 1 / z),
    "rsqrt": (ad.lax.rsqrt, lambda z: 1 / mpmath.sqrt(z)),
}
SIZES = {
    np.complex64: [1e-20, 1e-6, 0.3, 1, np.pi / 2, 30, 89],
    np.complex128: [1e-150, 1e-8, 0.3, 1, np.pi / 2, 30, 710.3],
}


@pytest.mark.parametrize("dtype", SIZES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_both_parts(name, dtype):
    function, reference = FUNCTIONS[name]
    parts = np.array([0, *SIZES[dtype], *np.negative(SIZES[dtype])])
    points = (parts[:, None] + 1j * parts).ravel()[1:].astype(dtype)
    points = points[points != -1]
    with mpmath.workprec(1100), np.errstate(over="ignore"):
        wanted = np.array([complex(reference(mpmath.mpc(z))) for z in points.tolist()]).astype(
            dtype
        )
    got, limits = np.asarray(function(points)), np.finfo(dtype)
    for part in (np.real, np.imag):
        np.testing.assert_allclose(part(got), part(wanted), 16 * limits.eps, limits.tiny)


@pytest.mark.parametrize("name", sorted(FUNCTIONS.keys() - {"abs", "sign"}))
def test_holomorphic_derivative(name):
    function, reference = FUNCTIONS[name]
    for z in (0.3 + 0.4j, -2 + 1j, 1.5 - 3j):
        got = ad.grad(function, holomorphic=True)(z)
        np.testing.assert_allclose(got, complex(mpmath.diff(reference, z)), 1e-13)


def test_complex_step_through_an_integer_power():
    np.testing.assert_allclose(jnp.power(-2 + 1e-30j, 11).imag, 11 * 2**10 * 1e-30, 1e-14)


@pytest.mark.parametrize("name", ["maximum", "minimum", "fmax", "fmin"])
def test_extremes_beside_nan(name):
    values = np.array([1 + 2j, 1 - 1j, -3, complex(np.nan, 0), complex(5, np.nan)])
    got, wanted = (getattr(xp, name)(values[:, None], values) for xp in (jnp, np))
    np.testing.assert_array_equal(got, wanted)


def test_variance_in_a_real_dtype_counts_both_parts():
    assert jnp.var(np.array([3 + 4j, -3 - 4j]), dtype=np.float32) == 25
