"""Real functions over their whole range, against mpmath and SciPy."""

import itertools

import ml_dtypes
import mpmath
import numpy as np
import pytest
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import lax, nn, random
from mlir_ad.scipy import special

FLOATS = [np.float64, np.float32, np.float16, ml_dtypes.bfloat16]


def spread_over(dtype, count):
    """Normal numbers of every magnitude, and more of them beside the usual landmarks."""
    limits, rng = ml_dtypes.finfo(dtype), np.random.default_rng(0)
    sizes = 2 ** rng.uniform(limits.minexp, limits.maxexp - 1, count)
    near = rng.choice([0.5, 1, 2], count) + rng.normal(size=count) * 10 ** rng.uniform(-9, 0, count)
    points = np.concatenate([sizes, near, rng.uniform(0, 40, count)])
    return np.concatenate([points, -points]).astype(dtype)


def assert_accurate(function, reference, *arguments, ulps=8):
    """The error may be that of rounding the result, and of rounding each argument, a few times."""
    limits = ml_dtypes.finfo(arguments[0].dtype)
    eps, checked = mpmath.mpf(float(limits.eps)), 0
    results = function(*arguments)
    assert results.dtype == arguments[0].dtype
    for got, *point in zip(*(np.asarray(x, float) for x in (results, *arguments)), strict=True):
        with mpmath.workprec(100 + len(point) // 2 * 1100):
            point = [*map(mpmath.mpf, point)]
            try:
                wanted = reference(*point)
            except (ValueError, ZeroDivisionError, OverflowError):
                continue
            if not isinstance(wanted, mpmath.mpf) or not abs(wanted) < float(limits.max):
                continue
            allowed = ulps * eps * abs(wanted) + float(limits.tiny)
            for i in range(len(point) if not abs(got - wanted) <= allowed else 0):
                moved = [x * (1 - eps) if k == i else x for k, x in enumerate(point)]
                allowed += 4 * abs(reference(*moved) - wanted) * (limits.bits > 16)
            assert abs(got - wanted) <= allowed, f"{got} for {float(wanted)} at {point}"
            checked += 1
    assert checked > len(results) // 10


def bounded(function):
    """mpmath takes long over tails that no float can hold."""
    return lambda x: function(max(min(x, mpmath.mpf(1000)), mpmath.mpf(-1000)))


def log_gamma(x):
    return mpmath.loggamma(x).real


def sigmoid(x):
    return 1 / (1 + mpmath.exp(-x))


def softplus(x):
    return max(x, 0) + mpmath.log1p(bounded(mpmath.exp)(-abs(x)))


UNARY = {
    **{
        name: (getattr(jnp, name), getattr(mpmath, name))
        for name in "log log10 log1p sqrt sin cos tan asin acos atan asinh acosh atanh".split()  # noqa: SIM905
    },
    **{
        name: (getattr(jnp, name), bounded(getattr(mpmath, name)))
        for name in ("exp", "expm1", "sinh", "cosh", "tanh")
    },
    "exp2": (jnp.exp2, lambda x: 2 ** max(min(x, mpmath.mpf(2000)), mpmath.mpf(-2000))),
    "log2": (jnp.log2, lambda x: mpmath.log(x, 2)),
    "cbrt": (jnp.cbrt, lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x))),
    "rsqrt": (lax.rsqrt, lambda x: 1 / mpmath.sqrt(x)),
    "sinc": (jnp.sinc, mpmath.sincpi),
    "erf": (special.erf, bounded(mpmath.erf)),
    "erfc": (special.erfc, bounded(mpmath.erfc)),
    "erfinv": (special.erfinv, mpmath.erfinv),
    "ndtr": (special.ndtr, bounded(mpmath.ncdf)),
    "expit": (special.expit, bounded(sigmoid)),
    "logit": (special.logit, lambda p: mpmath.log(p / (1 - p))),
    "gammaln": (special.gammaln, log_gamma),
    "digamma": (special.digamma, lambda x: mpmath.mpf(scipy.special.digamma(float(x)))),
    "i0e": (special.i0e, lambda x: mpmath.besseli(0, x) * mpmath.exp(-abs(x))),
    "i1e": (special.i1e, lambda x: mpmath.besseli(1, x) * mpmath.exp(-abs(x))),
    "i0": (special.i0, bounded(lambda x: mpmath.besseli(0, x))),
    "i1": (special.i1, bounded(lambda x: mpmath.besseli(1, x).real)),
    "softplus": (nn.softplus, softplus),
    "log_sigmoid": (nn.log_sigmoid, lambda x: -softplus(-x)),
}
BINARY = {
    "hypot": (jnp.hypot, mpmath.hypot),
    "arctan2": (jnp.arctan2, mpmath.atan2),
    "logaddexp": (jnp.logaddexp, lambda a, b: min(a, b) + softplus(abs(a - b))),
    "xlogy": (special.xlogy, lambda x, y: x * mpmath.log(y)),
    "xlog1py": (special.xlog1py, lambda x, y: x * mpmath.log1p(y)),
    "betaln": (special.betaln, lambda a, b: log_gamma(a) + log_gamma(b) - log_gamma(a + b)),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", UNARY)
def test_function_of_one_argument(name, dtype):
    assert_accurate(*UNARY[name], spread_over(dtype, 40))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", BINARY)
def test_function_of_two_arguments(name, dtype):
    x = spread_over(dtype, 15)
    x = abs(x) if name == "betaln" else x
    assert_accurate(*BINARY[name], x, np.random.default_rng(1).permutation(x), ulps=16)


EDGES = np.array([0.0, -0.0, 1, -1, 0.5, 2, -2.5, np.inf, -np.inf, np.nan])

ELSEWHERE = {"betainc", "betaln", "gammaincc", "i0", "i1", "logsumexp", "polygamma", "zeta"}


@pytest.mark.parametrize("name", sorted(set(special.__all__) - ELSEWHERE))
def test_poles_and_infinities_are_scipys(name):
    reference = getattr(scipy.special, name)
    arguments = np.meshgrid(
        *[EDGES[-np.inf != EDGES] if name == "gammaln" else EDGES] * reference.nin
    )
    assert_allclose(getattr(special, name)(*arguments), reference(*arguments), 1e-14)


def test_betaln_of_negative_arguments_and_its_slopes():
    a, b = np.array([-0.5, -3.3, -20.5, 2, 30, 1e-3]), np.array([2.2, 50, 25, 3, 40, 1e12])
    assert_allclose(special.betaln(a, b), scipy.special.betaln(a, b), 1e-12)
    with mpmath.workprec(200):
        wanted = [
            [
                float(mpmath.digamma(pair[i]) - mpmath.digamma(mpmath.fsum(pair)))
                for pair in zip(a, b, strict=True)
            ]
            for i in (0, 1)
        ]
    assert_allclose(ad.grad(lambda a, b: special.betaln(a, b).sum(), (0, 1))(a, b), wanted, 1e-11)


def test_floor_division_and_remainder_at_the_edges():
    a, b = np.meshgrid(EDGES, EDGES)
    with np.errstate(all="ignore"):
        for got, wanted in zip(ad.jit(divmod)(a, b), np.divmod(a, b), strict=True):
            assert_array_equal(got, wanted)
            assert_array_equal(np.signbit(got)[wanted == 0], np.signbit(wanted)[wanted == 0])


@pytest.mark.parametrize(
    ("x", "decimals"),
    [
        (np.float16(700), 2),
        (np.float32(3e38), 1),
        (np.float32(1.5), 40),
        (np.float32(1.5), -40),
        (np.float64(1e300), 20),
        (np.float64(2.5), 400),
        (np.float64(1234.5), -2),
    ],
)
def test_rounding_does_not_overflow(x, decimals):
    wanted = type(x)(round(float(x), decimals))
    assert jnp.round(x, decimals) == jnp.asarray(x).round(decimals) == wanted


def test_integer_exponent_keeps_its_digits(run):
    assert run(lambda x: x**2049)(jnp.array(-1, np.float16)) == -1


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [(np.float16, 300), (np.float32, 1e30), (np.float32, 1e-30), (float, 1e300), (float, 1e-300)],
)
@pytest.mark.parametrize("order", [2, 3, -2])
def test_norm_that_its_type_can_hold(dtype, scale, order):
    unit, tolerance = np.array([3.0, -4.0]), 8 * np.finfo(dtype).eps
    length = np.linalg.norm(unit, order)
    f = ad.jit(ad.value_and_grad(lambda x: jnp.linalg.norm(x, order)))
    value, gradient = f((unit * scale).astype(dtype))
    assert_allclose(float(value), length * scale, tolerance)
    assert_allclose(gradient, np.sign(unit) * (abs(unit) / length) ** (order - 1), tolerance)


def test_statistics_of_half_floats_do_not_overflow():
    x, many = np.float16([-1000, 1000]), np.zeros(70_000, np.float16)
    assert jnp.std(x) == jnp.average(abs(x), weights=abs(x)) == 1000
    assert nn.standardize(x).tolist() == [-1, 1]
    assert special.logsumexp(many) == -nn.log_softmax(many)[0] == np.float16(np.log(70_000))


@pytest.mark.parametrize(
    ("knots", "values"),
    [
        ([0, 1, 2, 3], [0.1, 1e20, 0.3, 0.7]),
        ([0, 1, 2, 3], [-1, np.inf, np.inf, -np.inf]),
        ([0, 1, 2, 3], [1, np.nan, 2, 3]),
        ([0, 0, 3, 3], [1, 2, 3, 4]),
        ([-np.inf, 1, 2, np.inf], [1, 2, 3, 4]),
        ([0, 1, 2, 3], [1j, 2, 3 - 1j, 4]),
        ([1], [5]),
    ],
)
def test_interpolation_is_numpys(knots, values):
    x, knots = np.array([-np.inf, *np.arange(-1, 4, 0.25), np.inf]), np.array(knots, float)
    assert_allclose(jnp.interp(x, knots, np.array(values)), np.interp(x, knots, values), 1e-15)


def test_interpolation_between_large_integers():
    times = np.int32([1_700_000_000, 1_700_000_004])
    assert jnp.interp(times[0] + 1, times, np.float32([0, 1])) == 0.25


def test_quantile_outside_its_range_is_nan():
    assert_array_equal(jnp.quantile(np.arange(3.0), np.array([-0.5, 1, 2])), [np.nan, 2, np.nan])


def test_evenly_spaced_integers_are_not_rounded_down():
    assert jnp.linspace(0, 49, 50, dtype=np.int32).tolist() == [*range(50)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_truncated_normal_is_the_quantile_of_a_uniform_draw(dtype):
    bounds = [(-1, 1.5), (2, np.inf), (6, 6.5), (9, 50), (100, np.inf)]
    draw = ad.jit(lambda key, a, b: random.truncated_normal(key, a, b, (200,), dtype))
    shares = np.float64(random.uniform(random.key(0), (200,), dtype))
    for (low, high), sign in itertools.product(bounds, (1.0, -1.0)):
        a, b = sorted([sign * low, sign * high])
        tolerance = 1e-6 if dtype == np.float32 else 1e-11
        wanted = scipy.stats.truncnorm.ppf(shares, a, b)
        assert_allclose(draw(random.key(0), a, b), wanted, tolerance, tolerance)


def test_half_floats_are_scaled_by_numbers_that_they_cannot_hold(run):
    x = jnp.array([32768, 2**-10], np.float16)
    down, up = run(lambda x, scale: (x[:1] / 65536, scale * x[1:]))(x, 2.0**20)
    assert_array_equal(np.append(down, up), np.float16([0.5, 1024]), strict=True)


def test_logsumexp_near_zero_and_at_the_edges():
    x = np.array([[0, -40], [3, 3], [np.inf, 1], [-np.inf, -np.inf], [np.nan, 1]])
    assert_allclose(special.logsumexp(x, 1), scipy.special.logsumexp(x, 1), 1e-15)
