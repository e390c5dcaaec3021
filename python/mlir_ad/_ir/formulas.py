"""Scalar functions that MLIR has no op for.

The passes differentiate these as they stand. So each is written for its derivatives to be right
too: a smooth function never goes through `abs` or `max`, whose slopes at a tie are conventions.
It picks its formula by detached values, so that the choice does not count as a kink.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from mlir_ad._ir import polynomials
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.types import FLOAT32, FLOAT64, DType

Formula = Callable[..., Scalar]


def computed_in(dtype: DType) -> Callable[[Formula], Formula]:
    """Makes a formula widen floats that are narrower than `dtype`, and round only its result."""

    def decorate(formula: Formula) -> Formula:
        @functools.wraps(formula)
        def widened(first: Scalar, *others: Any) -> Scalar:
            if first.kind != "f" or first.dtype.itemsize >= dtype.itemsize:
                return formula(first, *others)
            wide = (x.astype(dtype) if isinstance(x, Scalar) else x for x in (first, *others))
            return formula(*wide).astype(first.dtype)

        return widened

    return decorate


def sign(x: Scalar) -> Scalar:
    if x.kind == "c":
        return x.math("sign")
    # `floor` keeps zeros and NaN as they are, with a derivative of 0.
    rest = x.math("floor") if x.kind == "f" else x
    return (x > 0).select(1, rest if x.kind == "u" else (x < 0).select(-1, rest))


def sign_bit(x: Scalar) -> Scalar:
    return (x.like(1).math("copysign", x) if x.kind == "f" else x) < 0


def is_infinite(x: Scalar) -> Scalar:
    if x.kind == "c":
        return is_infinite(x.real) | is_infinite(x.imag)
    return abs(x).equals(math.inf) if x.kind == "f" else x.differs(x)


def is_finite(x: Scalar) -> Scalar:
    if x.kind == "c":
        return is_finite(x.real) & is_finite(x.imag)
    return abs(x) < math.inf if x.kind == "f" else x.equals(x)


def conjugate(x: Scalar) -> Scalar:
    return x.math("conj")


def _is_undefined_division(a: Scalar, b: Scalar) -> Scalar:
    by_zero = b.equals(0)
    return by_zero | (a.equals(np.iinfo(a.dtype).min) & b.equals(-1)) if a.kind == "i" else by_zero


def truncated_divide(a: Scalar, b: Scalar) -> Scalar:
    """An integer over 0 has all bits set and is no error, so that `where` can mask it."""
    if a.kind not in "iu":
        return a / b
    return b.equals(0).select(~a.like(0), a / _is_undefined_division(a, b).select(1, b))


def truncated_remainder(a: Scalar, b: Scalar) -> Scalar:
    return a % (b if a.kind == "f" else _is_undefined_division(a, b).select(1, b))


def _rounded_up(rest: Scalar, b: Scalar) -> Scalar:
    return rest.differs(0) & ((rest < 0) ^ (b < 0))


def remainder(a: Scalar, b: Scalar) -> Scalar:
    rest = truncated_remainder(a, b)
    if a.kind == "f":
        # Only a zero changes here: it takes the sign of `b`.
        rest = (b.detached() < 0).select(-(0 - rest), 0 - (0 - rest))
    return _rounded_up(rest, b).select(rest + b, rest)


@computed_in(FLOAT32)
def floor_divide(a: Scalar, b: Scalar) -> Scalar:
    rest = truncated_remainder(a, b)
    quotient = (a - rest) / b if a.kind == "f" else truncated_divide(a, b)
    quotient = _rounded_up(rest, b).select(quotient - 1, quotient)
    if a.kind != "f":
        return quotient
    ratio = a / b
    return b.equals(0).select(ratio, quotient).math("copysign", ratio.detached()).math("roundeven")


@computed_in(FLOAT32)
def round_to_decimals(x: Scalar, decimals: int) -> Scalar:
    limits = np.finfo(x.dtype)
    if x.dtype != FLOAT64 and abs(decimals) > math.log10(limits.max):
        return round_to_decimals(x.astype(FLOAT64), decimals).astype(x.dtype)
    # The largest scales need two factors.
    first = min(abs(decimals), 308)
    scale, rest = 10.0**first, 10.0 ** min(abs(decimals) - first, 308)
    x = x.detached()
    scaled = x * scale * rest if decimals > 0 else x / scale / rest
    whole = scaled.math("roundeven")
    rounded = whole / scale / rest if decimals > 0 else whole * scale * rest
    return (abs(scaled) < 2.0 ** (limits.nmant + 1)).select(rounded, x)


def maximum_of_numbers(a: Scalar, b: Scalar) -> Scalar:
    if a.kind == "c":
        return b.differs(b).select(a, a.differs(a).select(b, a.maximum(b)))
    return a.apply("arith.maxnumf", b) if a.kind == "f" else a.maximum(b)


def minimum_of_numbers(a: Scalar, b: Scalar) -> Scalar:
    if a.kind == "c":
        return b.differs(b).select(a, a.differs(a).select(b, a.minimum(b)))
    return a.apply("arith.minnumf", b) if a.kind == "f" else a.minimum(b)


def _is_short_shift(count: Scalar) -> Scalar:
    return (count >= 0) & (count < 8 * count.dtype.itemsize)


def shift_left(x: Scalar, count: Scalar) -> Scalar:
    is_short = _is_short_shift(count)
    return is_short.select(x << is_short.select(count, 0), 0)


def shift_right(x: Scalar, count: Scalar) -> Scalar:
    is_short = _is_short_shift(count)
    shifted = x >> is_short.select(count, 8 * x.dtype.itemsize - 1)
    return shifted if x.kind == "i" else is_short.select(shifted, 0)


@computed_in(FLOAT32)
def constant_power(x: Scalar, exponent: int) -> Scalar:
    if exponent < 0:
        # The reciprocal comes first, since the slope of `1 / x**n` overflows sooner.
        return constant_power(1 / x, -exponent)
    if exponent <= 1:
        return x if exponent else x.like(1)
    root = constant_power(x, exponent // 2)
    return root * root * x if exponent % 2 else root * root


def power(x: Scalar, exponent: Scalar) -> Scalar:
    if x.kind in "fc":
        return x.math("powf" if x.kind == "f" else "pow", exponent)
    is_zero = (x.equals(0) & exponent.differs(0)) | ((exponent < 0) & abs(x).differs(1))
    result = is_zero.select(0, x.like(1))
    for bit in range(8 * x.dtype.itemsize):
        result = ((exponent >> bit) & 1).differs(0).select(result * x, result)
        x = x * x
    return result


def next_after(a: Scalar, b: Scalar) -> Scalar:
    start = a.detached()
    bits = start.cast("bitcast", np.dtype(f"i{a.dtype.itemsize}"))
    moved = (bits + ((start < b) ^ (start > 0)).select(-1, bits.like(1))).cast("bitcast", a.dtype)
    smallest = a.like(ml_dtypes.finfo(a.dtype).smallest_subnormal).math("copysign", b.detached())
    moved = start.equals(b).select(b.detached(), start.equals(0).select(smallest, moved))
    moved = (start.differs(start) | b.differs(b)).select(math.nan, moved)
    # Subtracting this zero keeps the sign of a zero, and gives the slope of `a`.
    return moved - is_finite(start).select(start - a, 0)


def scale_for_squares(size: Scalar) -> Scalar:
    """A power of 2 that keeps the square of a float64 of this size in range. It is mostly 1."""
    return (size > 2.0**300).select(2.0**-600, (size < 2.0**-300).select(2.0**600, size.like(1)))


def nearest_powers_of_two(size: Scalar) -> tuple[Scalar, Scalar]:
    """The power of 2 below a size, and its inverse. Both stay well inside the range."""
    limits, integer = np.finfo(size.dtype), np.dtype(f"i{size.dtype.itemsize}")
    bias, reach = limits.maxexp - 1, 3 * limits.maxexp // 4
    bits = size.cast("bitcast", integer) & ((2 * bias + 1) << limits.nmant)
    bits = bits.maximum((bias - reach) << limits.nmant).minimum((bias + reach) << limits.nmant)
    inverse = bits.like(2 * bias << limits.nmant) - bits
    return bits.cast("bitcast", size.dtype), inverse.cast("bitcast", size.dtype)


@computed_in(FLOAT64)
def hypot(a: Scalar, b: Scalar) -> Scalar:
    scale = scale_for_squares(abs(a).maximum(abs(b)).detached())
    x, y = a * scale, b * scale
    length = (x * x + y * y).math("sqrt") / scale
    return (is_infinite(a) | is_infinite(b)).select(math.inf, length)


@computed_in(FLOAT32)
def logaddexp(a: Scalar, b: Scalar) -> Scalar:
    is_first = a.detached() > b.detached()
    high, low = is_first.select(a, b), is_first.select(b, a)
    gap = (a.equals(b) & is_infinite(a)).select(0, low - high)
    return high + gap.math("exp").math("log1p")


@computed_in(FLOAT32)
def logistic(x: Scalar) -> Scalar:
    """`1 / (1 + exp(-x))` would lose the slope of its logarithm far below 0."""
    is_negative = x.detached() < 0
    small = is_negative.select(x, -x).math("exp")
    return is_negative.select(small, 1) / (1 + small)


def positive(x: Scalar) -> Scalar:
    """`x`, or NaN unless it is above 0. The passes then emit no code for a pole at 0."""
    return (x > 0).select(x, math.nan)


def polynomial(x: Scalar, coefficients: list[float]) -> Scalar:
    """The coefficients start with the constant."""
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total.math("fma", x, coefficient)
    return total


@computed_in(FLOAT32)
def sinc(x: Scalar) -> Scalar:
    t = x * math.pi
    is_small = abs(t.detached()) < 0.5  # where the quotient's derivatives cancel
    near, far = is_small.select(t, 0), is_small.select(1, t)
    series = [(-1) ** k / math.factorial(2 * k + 1) for k in range(9)]
    # Whole half turns come off exactly, before the rounding of pi can grow with them.
    turns = x.math("roundeven")
    sine = ((x - turns) * math.pi).math("sin")
    is_even = (turns * 0.5).math("floor").equals(turns * 0.5)
    return is_small.select(polynomial(near * near, series), is_even.select(sine, -sine) / far)


@computed_in(FLOAT32)
def erf_inverse(x: Scalar) -> Scalar:
    """One polynomial serves the whole range of `w = -log(1 - x**2)`, so no lane needs a branch."""
    is_double = x.dtype == FLOAT64
    stretch, pivot = (
        polynomials.ERF_INVERSE_MAP_F64 if is_double else polynomials.ERF_INVERSE_MAP_F32
    )
    w = -(-x).math("fma", x, 1).math("log")
    t = w.math("fma", stretch, -pivot) / (w + pivot)
    excess = polynomial(
        t, polynomials.ERF_INVERSE_F64 if is_double else polynomials.ERF_INVERSE_F32
    )
    return x * w.equals(math.inf).select(w, excess.math("fma", w, math.sqrt(math.pi) / 2))


#: B(2k) / (2k (2k - 1)), the coefficients of Stirling's series.
_STIRLING = [1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156]
#: From here on, the series is accurate to the last bit.
STIRLING_START = 10
#: The terms of a series that falls by 4 with each, for a float32 and its first few derivatives.
SINGLE_TERMS = 17


def stirling_series(x: Scalar) -> Scalar:
    """What `log_gamma(x)` exceeds Stirling's formula by."""
    inverse = 1 / x
    return inverse * polynomial(inverse * inverse, _STIRLING)


@functools.cache
def _log_gamma_series() -> list[float]:
    """The Taylor coefficients of `log_gamma(2 + t) / t`, enough for `abs(t) <= 0.5`."""

    def zeta_less_one(k: int, n: int = 500) -> float:
        # The terms from `n` on, by the formula of Euler and Maclaurin.
        tail = n / (k - 1) + 1 / 2 + k / (12 * n) - k * (k + 1) * (k + 2) / (720 * n**3)
        return math.fsum([*(i**-k for i in range(2, n)), tail * n**-k])

    return [1 - np.euler_gamma, *((-1) ** k * zeta_less_one(k) / k for k in range(2, 30))]


def log_gamma_above_two(t: Scalar, terms: int | None = None) -> Scalar:
    """`log_gamma(2 + t)`, for `abs(t) <= 0.5`."""
    return t * polynomial(t, _log_gamma_series()[:terms])


def _log_gamma_near_minimum(x: Scalar, elsewhere: Scalar) -> Scalar:
    """Here the logarithm of the recurrence would cancel the last bits of a float64."""
    is_near = abs(x.detached() - 1.375) < 0.225
    distance = is_near.select(x - polynomials.DIGAMMA_ROOT[0], 0)
    return is_near.select(polynomial(distance, polynomials.LOG_GAMMA), elsewhere)


def log_gamma(given: Scalar) -> Scalar:
    x = given.astype(FLOAT64)
    is_reflected = x.detached() < 0
    z = is_reflected.select(1 - x, x)
    is_small = z.detached() < STIRLING_START
    small, large = is_small.select(z, 2), is_small.select(STIRLING_START, z)
    # The recurrence leads to the series about 2, so the zeros at 1 and 2 keep their digits.
    nearest = small.detached().math("roundeven")
    t = small - nearest
    factor = nearest.equals(0).select(t * (1 + t), nearest.equals(1).select(small, 1))
    for k in range(2, STIRLING_START):
        factor = factor * (nearest > k).select(t + k, 1)
    logarithm = is_small.select(factor, large).math("log")
    near = log_gamma_above_two(t, None if given.dtype == FLOAT64 else SINGLE_TERMS)
    near = near + (nearest < 2).select(-logarithm, logarithm)
    far = (large - 0.5) * (logarithm - 1) + (math.log(2 * math.pi) - 1) / 2 + stirling_series(large)
    value = is_small.select(near, far)
    if given.dtype == FLOAT64:
        value = _log_gamma_near_minimum(z, value)
    fraction = is_reflected.select(x - x.math("roundeven"), 0.5)
    sine = abs((fraction * math.pi).math("sin"))
    reflected = math.log(math.pi) - sine.math("log") - value
    return (
        is_infinite(x).select(math.inf, is_reflected.select(reflected, value)).astype(given.dtype)
    )


def unit_float(bits: Scalar, dtype: np.dtype) -> Scalar:
    """Random bits of the dtype's width, as a float in [0, 1)."""
    one = np.ones((), dtype).view(bits.dtype)
    mantissa = bits >> (8 * dtype.itemsize - ml_dtypes.finfo(dtype).nmant)
    return (mantissa | one).cast("bitcast", dtype) - 1
