"""The modified Bessel functions of orders 0 and 1, written as those of `formulas` are.

Both series keep their digits when differentiated. The recurrences between the orders would not.
"""

import itertools
import math
import operator

from mlir_ad._ir.formulas import polynomial, positive
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.types import FLOAT64


def _power_series(x: Scalar, order: int, terms: int) -> Scalar:
    series = [1 / (4**k * math.factorial(k) * math.factorial(k + order)) for k in range(terms)]
    even = polynomial(x * x, series)
    return x * 0.5 * even if order else even


def _asymptotic_series(size: Scalar, order: int, terms: int) -> Scalar:
    """The function of a large `size`, over `exp(size)`."""
    ratios = (((2 * k - 1) ** 2 - 4 * order) / (8 * k) for k in range(1, terms))
    series = [*itertools.accumulate(ratios, operator.mul, initial=1 / math.sqrt(2 * math.pi))]
    size = positive(size)
    return polynomial(1 / size, series) / size.math("sqrt")


def modified_bessel(given: Scalar, order: int, is_scaled: bool) -> Scalar:
    """With `is_scaled`, the function times `exp(-abs(x))`."""
    # The smallest term of the asymptotic series is about `exp(-2 * x)`.
    start, near_terms, far_terms = (20, 38, 28) if given.dtype == FLOAT64 else (10, 20, 15)
    x = given.astype(FLOAT64)
    is_near, is_negative = abs(x.detached()) < start, x.detached() < 0
    small, size = is_near.select(x, 1), is_near.select(start, is_negative.select(-x, x))
    near, far = _power_series(small, order, near_terms), _asymptotic_series(size, order, far_terms)
    if is_scaled:
        near = near * (-abs(small)).math("exp")
    else:
        # The function is finite a little longer than the exponential.
        root = (size * 0.5).math("exp")
        far = root.equals(math.inf).select(root, far * root * root)
    return is_near.select(near, is_negative.select(-far, far) if order else far).astype(given.dtype)
