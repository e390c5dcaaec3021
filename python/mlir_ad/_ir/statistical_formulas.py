"""Scalar functions of probability distributions, written as those of `formulas` are."""

import math

from mlir_ad._ir.formulas import (
    STIRLING_START,
    computed_in,
    is_infinite,
    log_gamma,
    polynomial,
    stirling_series,
)
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.types import FLOAT32, FLOAT64


@computed_in(FLOAT32)
def logit(p: Scalar) -> Scalar:
    is_central = abs(p.detached() - 0.5) < 0.25  # where the odds round away the result's digits
    central, outer = is_central.select(p, 0.5), is_central.select(0.5, p)
    excess = (2 * central - 1) / (1 - central)
    return is_central.select(excess.math("log1p"), (outer / (1 - outer)).math("log"))


@computed_in(FLOAT32)
def normal_distribution(x: Scalar) -> Scalar:
    return (x * -math.sqrt(0.5)).math("erfc") * 0.5


@computed_in(FLOAT64)
def log_beta(a: Scalar, b: Scalar) -> Scalar:
    """With Stirling's formula for each large argument, the terms that cancel do so on paper."""
    is_ordered = a.detached() < b.detached()
    low, high = is_ordered.select(a, b), is_ordered.select(b, a)
    has_two_large = low.detached() >= STIRLING_START
    has_large = high.detached().minimum((low + high).detached()) >= STIRLING_START
    # Each formula gets harmless operands where it is not chosen.
    p, q = has_large.select(low, 1), has_large.select(high, STIRLING_START)
    small = has_two_large.select(1, low)
    medium, total = has_large.select(1, high), has_large.select(1, low + high)
    large = has_two_large.select(low, STIRLING_START)

    growth, log_q = (p / q).math("log1p"), q.math("log")
    shared = stirling_series(q) - stirling_series(p + q) - q * growth
    one_large = small * (1 - log_q) - (small - 0.5) * growth
    two_large = (large - 0.5) * ((large / q).math("log") - growth) + stirling_series(large)
    two_large = two_large + (math.log(2 * math.pi) - log_q) * 0.5
    rest = has_large.select(shared + one_large, log_gamma(medium) - log_gamma(total))
    value = has_two_large.select(shared + two_large, log_gamma(small) + rest)
    return (is_infinite(high) & (low.detached() > 0)).select(-math.inf, value)


#: From here on `erfc` nears its underflow, and the asymptotic series is accurate.
_FAR_TAIL = 35


def _log_mills_ratio(x: Scalar) -> Scalar:
    """The logarithm of the normal tail beyond `x`, over the density at `x`."""
    is_far = x.detached() > _FAR_TAIL
    near, inverse = is_far.select(1, x), 1 / x
    exact = (near * math.sqrt(0.5)).math("erfc") * (near * near * 0.5).math("exp")
    series = inverse * polynomial(inverse * inverse, [1, -1, 3, -15, 105, -945, 10395])
    return is_far.select(series, exact * math.sqrt(math.pi / 2)).math("log")


@computed_in(FLOAT64)
def normal_tail_quantile(share: Scalar, start: Scalar, end: Scalar) -> Scalar:
    """The quantile of a standard normal variable between two bounds, of which `start` is 2 or more.

    Newton's method finds the distance from `start` at which the tail's logarithm has fallen enough.
    """
    at_start = _log_mills_ratio(start)

    def fall(distance: Scalar, at_end: Scalar) -> Scalar:
        return distance * (start + distance * 0.5) + at_start - at_end

    width = ((end - start).detached() < _FAR_TAIL).select(end - start, _FAR_TAIL)
    whole = fall(width, _log_mills_ratio(start + width))
    wanted = -(share * (-whole).math("expm1")).math("log1p")
    distance = 2 * wanted / start / (1 + (1 + 2 * wanted / start / start).math("sqrt"))
    for _ in range(4):
        ratio = _log_mills_ratio(start + distance)
        distance = distance - (fall(distance, ratio) - wanted) * ratio.math("exp")
    return start + distance
