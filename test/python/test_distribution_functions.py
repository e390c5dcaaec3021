"""The special functions behind distributions, and their derivatives, against mpmath and SciPy."""

import functools

import mpmath
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import mlir_ad as ad
from mlir_ad import lax
from mlir_ad.scipy import special

DTYPES = [np.float32, np.float64]


def lower_gamma(a, x):
    return mpmath.gammainc(a, 0, x, regularized=True)


def upper_gamma(a, x):
    return mpmath.gammainc(a, x, mpmath.inf, regularized=True)


def beta(a, b, x):
    return mpmath.betainc(a, b, 0, x, regularized=True)


def bessel(order, is_scaled):
    return lambda x: mpmath.besseli(order, x).real * mpmath.exp(-abs(x) * is_scaled)


def exactly(function, *arguments):
    with mpmath.workdps(60):
        points = zip(*(map(mpmath.mpf, map(float, x)) for x in arguments), strict=True)
        return np.array([np.longdouble(str(function(*point))) for point in points])


GAMMA_POINTS = [(1e-9, 0.3), (0.2, 1.4), (0.3, 1.6), (1, 3), (3, 2), (3, 9), (12, 30), (250, 240)]
BESSEL_POINTS = [(0.01,), (-1.5,), (9.9,), (-10.1,), (19.9,), (20.1,), (80,)]
#: Each has points on both sides of every change of formula. A whole parameter ends a fraction.
CASES = {
    "gammainc": (special.gammainc, lower_gamma, GAMMA_POINTS),
    "gammaincc": (special.gammaincc, upper_gamma, GAMMA_POINTS),
    "betainc": (
        special.betainc,
        beta,
        [(0.1, 0.4, 0.2), (2, 1, 0.3), (1, 3, 0.9), (4.5, 40, 0.15), (60, 25, 0.68), (30, 12, 0.1)],
    ),
    "zeta": (special.zeta, mpmath.zeta, [(1.01, 0.5), (2, 1), (3.5, 40), (25, 0.9), (12, 7)]),
    "polygamma": (
        functools.partial(special.polygamma, 2),
        lambda x: mpmath.polygamma(2, x),
        [(0.01,), (1,), (7.5,), (1e3,), (-0.3,), (-12.7,)],
    ),
    "digamma": (special.digamma, mpmath.digamma, [(0.1,), (1,), (2,), (9.9,), (10,), (-2.5,)]),
    "gammaln": (special.gammaln, mpmath.loggamma, [(1.14,), (1.16,), (1.59,), (1.61,), (10,)]),
    "erfinv": (special.erfinv, mpmath.erfinv, [(1e-3,), (-0.5,), (0.99,), (1 - 2**-20,)]),
    "i0": (special.i0, bessel(0, False), [(0,), *BESSEL_POINTS]),
    "i1": (special.i1, bessel(1, False), BESSEL_POINTS),
    "i0e": (special.i0e, bessel(0, True), BESSEL_POINTS),
    "i1e": (special.i1e, bessel(1, True), BESSEL_POINTS),
}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *((name, np.float64) for name in CASES),
        ("gammainc", np.float32),
        ("i1e", np.float32),
        ("gammaln", np.float32),
        ("erfinv", np.float32),
    ],
)
def test_value_and_derivatives_to_second_order(name, dtype):
    function, reference, points = CASES[name]
    arguments = np.array(points, dtype).T
    positions = tuple(range(len(arguments)))
    gradient = ad.grad(lambda *x: function(*x).sum(), positions)

    @ad.jit
    def derivatives(x, seed):
        return function(*x), *ad.jvp(gradient, (*x,), (*seed,))

    def assert_derivative(got, *wrt):
        orders = [*map(wrt.count, positions)]
        wanted = exactly(lambda *x: mpmath.diff(reference, x, orders, h=1e-25), *arguments)
        tolerance = 1e-5 if dtype == np.float32 else 1e-13 * 10 ** len(wrt)
        assert got.dtype == dtype
        assert_allclose(got, np.float64(wanted), tolerance, 1e-40, err_msg=f"in {wrt}")

    for i, seed in enumerate(np.eye(len(positions), dtype=dtype)):
        value, first, second = derivatives(arguments, seed[:, None] * np.ones_like(arguments))
        assert_derivative(first[i], i)
        for j in positions:
            assert_derivative(second[j], i, j)
    assert_derivative(value)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["erfinv", "gammaln", "digamma"])
def test_within_four_ulp(name, dtype):
    rng = np.random.default_rng(0)
    small = 10 ** rng.uniform(np.log10(np.finfo(dtype).eps), 0, 100)
    if name == "erfinv":
        x = [rng.uniform(-1, 1, 200), 1 - small, small]
    else:
        x = [rng.uniform(0, 3, 500), rng.uniform(0, 14, 200), small, 1 / small, 1.46163214 + small]
    x = np.concatenate(x).astype(dtype)
    function, reference, _ = CASES[name]
    wanted = exactly(reference, x)
    assert np.all(
        abs(np.asarray(function(x)) - wanted) <= 4 * np.spacing(abs(wanted).astype(dtype))
    )


@pytest.mark.parametrize("dtype", DTYPES)
def test_values_over_a_wide_range(dtype):
    rng = np.random.default_rng(1)
    a, b = (10 ** rng.uniform(-2, 4, (2, 2000))).astype(dtype)
    share = rng.uniform(1e-6, 1 - 1e-6, 2000)
    x, y = dtype(scipy.special.gammaincinv(a, share)), dtype(scipy.special.betaincinv(a, b, share))
    for name, arguments in (
        ("zeta", (1 + a / 500, 1 + b / 500)),
        ("gammainc", (a, x)),
        ("gammaincc", (a, x)),
        ("betainc", (a, b, y)),
    ):
        wanted = getattr(scipy.special, name)(*np.float64(arguments))
        tolerance = 2e-7 if dtype == np.float32 else 1e-11
        assert_allclose(getattr(special, name)(*arguments), wanted, tolerance, err_msg=name)


def test_an_element_does_not_depend_on_the_others():
    a, x = np.array([0.7, 5, 4e5]), np.array([2, 4, 4e5])
    together = lax.igamma(a, x)
    assert_array_equal(together, [*map(lax.igamma, a, x)])
    assert_array_equal(together, ad.jit(ad.vmap(lax.igamma))(a, x))


def test_a_fraction_that_does_not_converge_is_nan():
    a = np.array([1e10, 1e18])
    assert_allclose(lax.igamma(a, a), [scipy.special.gammainc(1e10, 1e10), np.nan], 1e-11)
    assert np.isnan(lax.igamma_grad_a(a, a)).tolist() == [False, True]
    assert lax.igamma(1e18, np.array([1e17, 1e19])).tolist() == [0, 1]


def test_slope_in_the_shape_has_a_name_and_slopes(run):
    a, x = np.array([0.0, 0.4, 2, 30]), np.array([2, 0.5, 6, 28])
    both = run(ad.value_and_grad(lambda x: lax.igamma_grad_a(a[1:], x).sum()))(x[1:])
    density = x ** (a - 1) * np.exp(-x) * scipy.special.rgamma(a)
    assert_allclose(both[1], density[1:] * (np.log(x) - scipy.special.digamma(a))[1:], 1e-13)
    wanted = exactly(lambda a, x: mpmath.diff(lambda a: lower_gamma(a, x), a), a[1:], x[1:])
    assert_allclose(lax.igamma_grad_a(a, x), [-scipy.special.exp1(2), *np.float64(wanted)], 1e-13)


def test_slopes_at_the_ends_of_the_range(run):
    def slopes(function, *x):
        return run(ad.grad(lambda *x: function(*x).sum(), tuple(range(len(x)))))(*x)

    a, zeros = np.array([0.5, 1, 2, -1]), np.zeros(4)
    assert_allclose(slopes(lax.igamma, a, zeros), [[0, 0, 0, np.nan], [np.inf, 1, 0, np.nan]])
    assert_allclose(slopes(lax.betainc, a, zeros + 3, zeros)[2], [np.inf, 3, 0, np.nan])
    assert_allclose(slopes(lax.betainc, zeros + 3, a, zeros + 1)[2], [np.inf, 3, 0, np.nan])
    assert_allclose(slopes(lax.erf_inv, np.array([1.0, -1, 2]))[0], [np.inf, np.inf, np.nan])
    # These have slopes that are not 0, though a zero follows the pole.
    assert np.isnan(slopes(lambda x: lax.igamma(0.5, x) ** 2, zeros)[0]).all()
    assert np.isnan(slopes(lambda x: lax.erf(lax.erf_inv(x)), zeros + 1)[0]).all()
    assert np.isnan(slopes(lambda x: lax.exp(-lax.lgamma(x)), zeros)[0]).all()
    for function in functools.partial(lax.igamma, 0.5), lambda x: lax.erf_inv(1 - x):
        assert not slopes(lambda x, f=function: ad.numpy.where(x > 0, f(x), 0), zeros)[0].any()


def test_values_at_the_edges():
    inf, nan = np.inf, np.nan
    a, b, x, wanted = np.array(
        [
            (2, 3, 0, 0),
            (2, 3, 1, 1),
            (0, 3, 0.5, 1),
            (2, 0, 0.5, 0),
            (inf, 3, 0.5, 0),
            (2, inf, 0.5, 1),
            (0, 0, 0.5, nan),
            (-1, 3, 0.5, nan),
            (2, 3, 1.5, nan),
            (2, nan, 0, nan),
        ]
    ).T
    assert_array_equal(special.betainc(a, b, x), wanted)
    a, x = np.meshgrid(*[[0, 2, -1, inf, nan]] * 2)
    assert_allclose(special.gammaincc(a, x), scipy.special.gammaincc(a, x), 1e-14)
    s, q = np.meshgrid([0.5, 1, 2, 2.5, 3], [-3, -2.25, 0, -0.0, 0.5, 1, 4])
    s, q = (
        np.append(s[q >= 0], [2, 3, 2.5, 3, 2.5]),
        np.append(q[q >= 0], [-3, -3, -3, -2.25, -2.25]),
    )
    assert_allclose(special.zeta(s, q), scipy.special.zeta(s, q), 1e-14)
    assert special.zeta(1e300, np.array([0.5, 1, 4])).tolist() == [inf, 1, 0]
    assert_allclose(
        [special.zeta(2), special.zeta(2, 1e200), special.zeta(2, inf)],
        [np.pi**2 / 6, 1e-200, 0],
        1e-15,
    )
    edges = np.array([0, inf, -inf, nan])
    assert_array_equal([special.i0(edges), special.i1(edges)], [[1, inf, inf, nan], edges])
    assert_allclose(special.i0(713.0), float(mpmath.besseli(0, 713)), 1e-14)


def test_polygamma_of_any_order():
    n, x = np.array([0, 1, 4, 20, 21, 100, 200]), np.array([-0.7, 3, 0.2, 5, 5, 1e4, 60])
    wanted = exactly(lambda n, x: mpmath.polygamma(int(n), x), n, x)
    assert_allclose(special.polygamma(n, x), np.float64(wanted), 1e-12)
    assert_array_equal(
        lax.polygamma(np.array([1, 2, 0.5, -1]), 0.0), [np.inf, -np.inf, np.nan, np.nan]
    )


def test_result_has_the_type_of_its_arguments():
    x = np.float32([0.25, 0.5])
    for function in lax.igamma, lax.zeta, lax.polygamma, functools.partial(lax.betainc, 2):
        assert function(2, x).dtype == (function(2, 0.5) * x).dtype == np.float32
    assert lax.igamma(2, np.float16(x)).dtype == lax.erf_inv(np.float16(x)).dtype == np.float16
    with pytest.raises(TypeError, match="igamma does not take arrays of dtype complex128"):
        lax.igamma(1j, 2)
