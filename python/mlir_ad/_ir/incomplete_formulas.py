"""The scalar parts of the incomplete gamma and beta functions, in float64.

Each function is a power times a continued fraction on one side of the mean, and the complement of
such a product on the other. The fractions are the contracted ones of DiDonato and Morris
(Algorithm 708), whose terms do not cancel. That of the gamma function is the limit of a large `b`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from mlir_ad._ir.formulas import (
    STIRLING_START,
    is_finite,
    log_gamma_above_two,
    polynomial,
    positive,
    stirling_series,
)
from mlir_ad._ir.scalar import Scalar


class Term(NamedTuple):
    """One level of `b0 + a1 / (b1 + a2 / (b2 + ...))`, whose numerator is `factor * vanishing`."""

    factor: Scalar
    #: Is 0 at some level for a whole parameter. That ends the fraction, but not its derivatives.
    vanishing: Scalar
    denominator: Scalar


def advance(
    term_at: Callable[..., Term],
    tolerance: float,
    levels: int,
    first: Scalar,
    total: Scalar,
    ratio: Scalar,
    change: Scalar,
    bound: Scalar,
    *parameters: Scalar,
) -> tuple[Scalar, ...]:
    """Adds the next levels to `total`, by Steed's method.

    `bound` is what `change` would be if no numerator vanished, and 0 once no level counts.
    """
    before = total, ratio, change, bound
    for level in range(levels):
        factor, vanishing, denominator = term_at(first + level, *parameters)
        numerator = factor * vanishing
        ratio = 1 / positive(numerator.math("fma", ratio, denominator))
        added = -numerator * change * ratio
        total, change = total + added, added * ratio
        most = abs((factor * ratio).detached()) * abs(vanishing.detached()).maximum(1) * bound
        bound = most * abs(ratio.detached())
    after = total, ratio, change, (most > abs(total.detached()) * tolerance).select(bound, 0)
    return tuple((before[-1] > 0).select(*pair) for pair in zip(after, before, strict=True))


def _log_factorial(a: Scalar) -> Scalar:
    """`log_gamma(a + 1)` from 0 to `STIRLING_START`, in a third of the code."""
    nearest = a.detached().math("roundeven")
    t = a - nearest
    factor = nearest.equals(0).select(1 + t, 1)
    for k in range(2, STIRLING_START + 1):
        factor = factor * (nearest >= k).select(t + k, 1)
    logarithm = positive(factor).math("log")
    return log_gamma_above_two(t) + nearest.equals(0).select(-logarithm, logarithm)


def _log_weight(a: Scalar, x: Scalar, scale: Scalar, excess: Scalar) -> Scalar:
    """`log(z**a * exp(-z) / gamma(a + 1))` at `z = x * scale`, which exceeds `a` by `excess`.

    With Stirling's formula for a large `a`, the terms that cancel do so on paper.
    """
    is_large = a.detached() >= STIRLING_START
    small, large = is_large.select(1, a), positive(is_large.select(a, STIRLING_START))
    ratio = is_large.select(x * (scale / large), x)
    logarithm = positive(ratio.equals(0).select(1e-300, ratio)).math("log")
    is_central = abs(excess.detached()) < large.detached() * 0.5
    central = is_central.select(excess, 0)
    r = central / large / positive(2 + central / large)
    tail = polynomial(r * r, [2 / (2 * k + 3) for k in range(17)])
    fall = is_central.select(r * (central - large * (r * r) * tail), excess - large * logarithm)
    far = -fall - 0.5 * (large.math("log") + math.log(2 * math.pi)) - stirling_series(large)
    near = small * (logarithm + positive(scale).math("log")) - x * scale - _log_factorial(small)
    return is_large.select(far, near)


def _reduced_density(a: Scalar, z: Scalar, excess: Scalar) -> Scalar:
    """`z**(a - 1) * exp(-z) / gamma(a + 1)`. A power keeps its derivatives right at 0."""
    is_near = z.detached() < 1
    near, far = is_near.select(z, 1), positive(is_near.select(1, z))
    logarithm = _log_weight(a, far, a.like(1), is_near.select(1 - a, excess)) + (1 - near)
    return near.math("powf", a - 1) * logarithm.math("exp") / far


def _harmless(is_regular: Scalar, *arguments: Scalar) -> list[Scalar]:
    return [is_regular.select(x, 0.5) for x in arguments]


def _nan_unless(condition: Scalar, model: Scalar) -> Scalar:
    return condition.select(-0.0, model.like(math.nan))


def gamma_domain(a: Scalar, x: Scalar) -> Scalar:
    """0 where the function is defined, and else NaN."""
    is_ambiguous = a.equals(x) & (a.equals(0) | a.equals(math.inf))
    return _nan_unless((a >= 0) & (x >= 0) & ~is_ambiguous, a)


def _is_regular_gamma(a: Scalar, x: Scalar) -> Scalar:
    return (a >= 0) & (x > 0) & is_finite(a) & is_finite(x)


def _is_below_mean(a: Scalar, x: Scalar) -> Scalar:
    return (x - a).detached() < 1


def gamma_term(m: Scalar, a: Scalar, x: Scalar) -> Term:
    is_lower = _is_below_mean(a, x)
    below, above = x / positive(a + (2 * m - 1)), (a + m) / positive(a + (2 * m + 1))
    factor = m.equals(1).select(1, a + (m - 1)) * m * (below * below)
    lower = m + m * below + above * ((a - x) + (2 * m + 1))
    return Term(
        is_lower.select(factor, m),
        is_lower.select(1, a - m),
        is_lower.select(lower, (x - a) + (2 * m + 1)),
    )


def gamma_start(a: Scalar, x: Scalar) -> tuple[Scalar, ...]:
    """The weight of the fraction, its `b0`, and the parameters of its terms."""
    a, x = _harmless(_is_regular_gamma(a, x), a, x)
    weight = _log_weight(a, x, a.like(1), x - a).math("exp")
    return weight, _is_below_mean(a, x).select((a - x + 1) / positive(a + 1), x - a + 1), a, x


def _upper_gamma_of_small(a: Scalar, x: Scalar) -> Scalar:
    """For `a < 0.5` and `x < 1.5`, where the lower function may be too near 1 to subtract."""
    logarithm = a * x.math("log") - (log_gamma_above_two(a) - a.math("log1p"))
    series = x.like(0)
    for n in range(22, 0, -1):
        series = (series + (1 / math.factorial(n)) / (a + n)) * -x
    return -logarithm.math("expm1") - logarithm.math("exp") * a * series


def lower_gamma(a: Scalar, x: Scalar, quotient: Scalar) -> Scalar:
    regular = _is_below_mean(a, x).select(quotient, 1 - a * quotient)
    return _is_regular_gamma(a, x).select(regular, (x > a).select(1, a.like(0)))


def upper_gamma(a: Scalar, x: Scalar, quotient: Scalar) -> Scalar:
    is_regular = _is_regular_gamma(a, x)
    is_small = is_regular & (a < 0.5) & _is_below_mean(a, x)
    regular = _is_below_mean(a, x).select(1 - quotient, a * quotient)
    # Only the value needs it. The zero that is subtracted carries the derivatives.
    small = _upper_gamma_of_small(*_harmless(is_small, a.detached(), x.detached()))
    regular = is_small.select(small - (regular.detached() - regular), regular)
    return is_regular.select(regular, (x > a).select(0, a.like(1)))


def gamma_density(a: Scalar, x: Scalar) -> Scalar:
    is_regular = is_finite(a) & is_finite(x)
    a, x = _harmless(is_regular, a, x)
    return is_regular.select(a * _reduced_density(a, x, x - a), 0)


def _is_at_zero(a: Scalar, b: Scalar) -> Scalar:
    """Whether the whole beta distribution is at 0."""
    return a.equals(0) | b.equals(math.inf)


def beta_domain(a: Scalar, b: Scalar, x: Scalar) -> Scalar:
    is_ambiguous = _is_at_zero(a, b) & _is_at_zero(b, a)
    return _nan_unless((a >= 0) & (b >= 0) & (x >= 0) & (x <= 1) & ~is_ambiguous, a)


def _is_regular_beta(a: Scalar, b: Scalar, x: Scalar) -> Scalar:
    return (a >= 0) & (b >= 0) & (a + b > 0) & is_finite(a + b) & (x > 0) & (x < 1)


def _beta_excess(a: Scalar, b: Scalar, x: Scalar) -> Scalar:
    """`(a + b) * x - a`, from the nearer end."""
    total = a + b
    return (x.detached() < 0.5).select(total.math("fma", x, -a), total.math("fma", x - 1, b))


def _is_below_beta_mean(a: Scalar, b: Scalar, x: Scalar) -> Scalar:
    return (_beta_excess(a, b, x) + 2 * x).detached() < 1


def beta_term(m: Scalar, a: Scalar, b: Scalar, x: Scalar, excess: Scalar) -> Term:
    below, above = x / positive(a + (2 * m - 1)), (a + m) / positive(a + (2 * m + 1))
    factor = (m.equals(1).select(1, a + (m - 1)) * below) * m * ((a + b + (m - 1)) * below)
    return Term(factor, b - m, m + m * (b - m) * below + above * (1 - excess + m * (2 - x)))


def beta_start(a: Scalar, b: Scalar, x: Scalar) -> tuple[Scalar, ...]:
    a, b, x = _harmless(_is_regular_beta(a, b, x), a, b, x)
    total, excess, is_lower = a + b, _beta_excess(a, b, x), _is_below_beta_mean(a, b, x)
    logarithm = _log_weight(a, x, total, excess) + _log_weight(b, 1 - x, total, -excess)
    weight = (logarithm - _log_weight(total, x.like(1), total, x.like(0))).math("exp")
    a, b, x, excess = (
        is_lower.select(*pair) for pair in ((a, b), (b, a), (x, 1 - x), (excess, -excess))
    )
    return weight * (b / positive(total)), (1 - excess) / positive(a + 1), a, b, x, excess


def lower_beta(a: Scalar, b: Scalar, x: Scalar, quotient: Scalar) -> Scalar:
    regular = _is_below_beta_mean(a, b, x).select(quotient, 1 - quotient)
    is_one = x.equals(1) | (_is_at_zero(a, b) & (x > 0))
    return _is_regular_beta(a, b, x).select(regular, is_one.select(1, a.like(0)))


def beta_density(a: Scalar, b: Scalar, x: Scalar) -> Scalar:
    is_regular = is_finite(a + b)
    a, b, x = _harmless(is_regular, a, b, x)
    total, excess = a + b, _beta_excess(a, b, x)
    left, right = (
        _reduced_density(a, total * x, excess),
        _reduced_density(b, total * (1 - x), -excess),
    )
    whole = _log_weight(total, x.like(1), total, x.like(0)).math("exp")
    return is_regular.select((a * left) * (b * right) * (total / whole), 0)
