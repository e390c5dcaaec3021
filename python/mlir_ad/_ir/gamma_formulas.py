"""The derivatives of `log_gamma`, and Hurwitz's zeta function, written as `formulas` are."""

import math

from mlir_ad._ir import formulas, polynomials
from mlir_ad._ir.formulas import SINGLE_TERMS, STIRLING_START, Formula, log_gamma, polynomial
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.types import FLOAT64

#: Beyond this order, the factorial goes into the powers, so that neither leaves the range alone.
_LARGEST_UNSCALED_ORDER = 20


def nan_where(condition: Scalar, value: Scalar) -> Scalar:
    """Unlike a selection, a sum does not make the slope 0 there."""
    return value + condition.select(math.nan, value.like(-0.0))


def _is_whole(x: Scalar) -> Scalar:
    return x.math("floor").equals(x)


def _infinite_where(condition: Scalar, x: Scalar, value: Scalar) -> Scalar:
    """The division makes it a pole in `x`, where a constant would have the slope 0."""
    return condition.select(1 / condition.select(x - x.detached(), 1), value)


def _digamma_below_stirling(x: Scalar, is_double: bool) -> Scalar:
    """The recurrence leads to the series about the root, which so keeps its digits."""
    whole = x.detached().math("floor")
    t = x - whole
    root, rest = polynomials.DIGAMMA_ROOT
    distance = t - (root - 1) - rest
    series = polynomials.DIGAMMA if is_double else polynomials.DIGAMMA[:SINGLE_TERMS]
    near = distance * (polynomial(distance, series) + (1 / root) / (1 + t))
    # The reciprocals are summed as one fraction.
    numerator, denominator = x.like(0), x.like(1)
    for k in range(1, STIRLING_START - 1):
        is_passed = whole > k
        numerator = is_passed.select(numerator.math("fma", t + k, denominator), numerator)
        denominator = is_passed.select(denominator * (t + k), denominator)
    return near + (whole < 1).select(-1, numerator) / (whole < 1).select(x, denominator)


def digamma(given: Scalar) -> Scalar:
    x, is_double = given.astype(FLOAT64), given.dtype == FLOAT64
    is_reflected = x.detached() < 0
    z = is_reflected.select(1 - x, x)
    is_small = z.detached() < STIRLING_START
    large = is_small.select(STIRLING_START, z)
    inverse = 1 / large
    series = [b / (2 * k) for k, b in enumerate(polynomials.BERNOULLI, 1)]
    far = large.math("log") - inverse * (0.5 + inverse * polynomial(inverse * inverse, series))
    value = is_small.select(_digamma_below_stirling(is_small.select(z, 1), is_double), far)
    angle = is_reflected.select(x - x.math("roundeven"), 0.5) * math.pi
    reflected = value - math.pi * angle.math("cos") / angle.math("sin")
    return is_reflected.select(nan_where(_is_whole(x), reflected), value).astype(given.dtype)


def _hurwitz(
    s: Scalar, q: Scalar, scale: Scalar, is_double: bool, power: Formula = formulas.power
) -> Scalar:
    """The sum of `((q + k) * scale)**-s` for `q >= 0`, by the formula of Euler and Maclaurin.

    Where `s` is too large for its series to converge, the first terms are all of the sum.
    """
    count = 9 if is_double else 6
    start = q + count
    weight = power(start * scale, 1 - s) / scale
    exponent, inverse = weight.equals(0).select(2, s), 1 / start
    series = s.like(0)
    for k in range(count + 1, 0, -1):
        ratio = (exponent + (2 * k - 1)) * (exponent + 2 * k) * (inverse * inverse)
        series = series.math("fma", ratio, polynomials.BERNOULLI[k - 1] / math.factorial(2 * k))
    total = weight * (1 / (exponent - 1) + inverse * (0.5 + exponent * inverse * series))
    for k in reversed(range(count)):
        total = total + power((q + k) * scale, -s)
    return total


def zeta_start(q: Scalar, side: Scalar) -> Scalar:
    """The first term's base in each of three sums of positive terms.

    Side 0 has the terms from the first positive one on. Side 1 less side 2 has those before it.
    """
    q = q.astype(FLOAT64)
    is_negative = q.detached() < 0
    mirrored = side.equals(1).select(q.math("ceil") - q, 1 - q)
    shifted = side.equals(0).select(q - q.math("floor"), mirrored)
    return is_negative.select(shifted, side.equals(0).select(q, 1))


def _join_sides(s: Scalar, q: Scalar, onward: Scalar, mirrored: Scalar, beyond: Scalar) -> Scalar:
    is_negative = q.detached() < 0
    # A power of -1 is NaN, and has no slope, just where the sum has none.
    sign = is_negative.select(-1, s.like(1)).math("powf", s)
    total = is_negative.select(onward + sign * (mirrored - beyond), onward)
    return _infinite_where(is_negative & _is_whole(q), q, total)


def _rough_power(x: Scalar, exponent: Scalar) -> Scalar:
    """In float64, this has more than the digits of a float32."""
    return (x.math("log") * exponent.maximum(-1e300)).math("exp")


def zeta_side(s: Scalar, start: Scalar) -> Scalar:
    is_double = s.dtype == FLOAT64
    power = formulas.power if is_double else _rough_power
    return _hurwitz(s.astype(FLOAT64), start, start.like(1), is_double, power)


def zeta(s: Scalar, q: Scalar, *sides: Scalar) -> Scalar:
    wide = s.astype(FLOAT64)
    total = _infinite_where(wide.equals(1), wide, _join_sides(wide, q.astype(FLOAT64), *sides))
    return (total * ((wide >= 1).select(1, wide.like(math.nan)))).astype(s.dtype)


def _split_factorial(n: Scalar) -> tuple[Scalar, Scalar]:
    """`factor` and `scale` with `n! = factor * scale**-(n + 1)`, where `n!` itself may overflow."""
    logarithm, is_large = log_gamma(n + 1), n > _LARGEST_UNSCALED_ORDER
    factor = is_large.select(1, logarithm.math("exp").math("roundeven"))
    return factor, is_large.select((-logarithm / (n + 1)).math("exp"), 1)


def polygamma_side(order: Scalar, start: Scalar) -> Scalar:
    n = order.detached().astype(FLOAT64).maximum(1)
    factor, scale = _split_factorial(n)
    return factor * _hurwitz(n + 1, start, scale, order.dtype == FLOAT64)


def polygamma(order: Scalar, x: Scalar, *sides: Scalar) -> Scalar:
    n, wide = order.detached().astype(FLOAT64), x.astype(FLOAT64)
    total = _join_sides(n + 1, wide, *sides)
    value = n.equals(0).select(digamma(wide), _is_whole(n * 0.5).select(-total, total))
    return (value * ((n >= 0) & _is_whole(n)).select(1, n.like(math.nan))).astype(x.dtype)
