"""Special functions, as in `jax.scipy.special`."""

import math
from typing import Any

from mlir_ad import lax, numpy as xp
from mlir_ad._core.array import Array, ArrayLike
from mlir_ad._ir import array_functions as _array_functions, statistical_formulas
from mlir_ad._numpy.elementwise import strong_multiply
from mlir_ad._primitives.arguments import Axis, at_least_float32, promote_inexact, require_kind
from mlir_ad._primitives.elementwise import convert, map_elements
from mlir_ad._transforms.derivatives import jvp

__all__ = [
    "betaln",
    "digamma",
    "erf",
    "erfc",
    "erfinv",
    "expit",
    "gammaln",
    "logit",
    "logsumexp",
    "ndtr",
    "xlog1py",
    "xlogy",
]

erf, erfc, erfinv, expit, gammaln = lax.erf, lax.erfc, lax.erf_inv, lax.logistic, lax.lgamma


def _of_reals(name: str, formula: Any, *args: ArrayLike) -> Array:
    operands = promote_inexact(*args)
    require_kind(name, operands[0], "f")
    return map_elements(name, formula, *operands)


def logit(x: ArrayLike) -> Array:
    """The inverse of `expit`."""
    return _of_reals("logit", statistical_formulas.logit, x)


def ndtr(x: ArrayLike) -> Array:
    """The distribution function of the standard normal distribution."""
    return _of_reals("ndtr", statistical_formulas.normal_distribution, x)


def digamma(x: ArrayLike) -> Array:
    """The derivative of `gammaln`."""
    (x,) = promote_inexact(x)
    slope = jvp(gammaln, (x,), (xp.ones_like(x),))[1]
    is_pole = xp.less(x, 0) & xp.equal(x, xp.floor(x))
    tests = [is_pole | xp.isnan(x), xp.isposinf(x), xp.equal(x, 0)]
    at_zero = -xp.copysign(math.inf, lax.stop_gradient(x))
    return xp.select(tests, [math.nan, math.inf, at_zero], slope)


def betaln(a: ArrayLike, b: ArrayLike) -> Array:
    """`gammaln(a) + gammaln(b) - gammaln(a + b)`."""
    return _of_reals("betaln", statistical_formulas.log_beta, a, b)


def _times_logarithm(x: ArrayLike, y: ArrayLike, log: Any) -> Array:
    x, y = promote_inexact(x, y)
    logarithm = log(y)
    # The strong product lets a zero absorb anything, but only a zero `x` may, and never a NaN `y`.
    is_undefined = xp.isnan(y) | (xp.equal(logarithm, 0) & ~xp.isfinite(x))
    return strong_multiply(x, logarithm) + xp.where(is_undefined, math.nan, -0.0)


def xlogy(x: ArrayLike, y: ArrayLike) -> Array:
    """`x * log(y)`, and 0 where `x` is 0."""
    return _times_logarithm(x, y, xp.log)


def xlog1py(x: ArrayLike, y: ArrayLike) -> Array:
    """`x * log1p(y)`, and 0 where `x` is 0."""
    return _times_logarithm(x, y, xp.log1p)


def logsumexp(
    a: ArrayLike,
    axis: Axis = None,
    b: ArrayLike = None,
    keepdims: bool = False,
    return_sign: bool = False,
    where: ArrayLike = None,
) -> Any:
    """`log(sum(b * exp(a)))` over axes, without overflow."""
    if b is None:
        (a,) = promote_inexact(a)
    else:
        a, b = xp.broadcast_arrays(*promote_inexact(a, b))
    dtype, a = a.dtype, at_least_float32(a)
    a = a if where is None else xp.where(where, a, -math.inf)
    counted = a if b is None else xp.where(b == 0, -math.inf, a)
    top = xp.max(lax.stop_gradient(counted), axis, keepdims=True, initial=-math.inf)
    top = xp.where(xp.isfinite(top), top, 0)
    terms = xp.exp(xp.subtract(a, top))
    if b is None:
        # Without the 1 of the largest term, the sum keeps the digits of a result close to 0.
        ones = xp.astype(xp.equal(a, top), a.dtype)
        excess, count = (xp.sum(x, axis, keepdims=keepdims) for x in (terms - ones, ones))
        excess = excess + (count - 1)
        total, logarithm = excess + 1, xp.log1p(excess)
    else:
        total = xp.sum(
            b * xp.where((b == 0) & ~xp.isfinite(terms), 0, terms), axis, keepdims=keepdims
        )
        logarithm = xp.log(abs(total) if return_sign else total)
    result = convert(logarithm + xp.reshape(top, total.shape), dtype)
    return (result, convert(xp.sign(total), dtype)) if return_sign else result


_array_functions.special.update({name: globals()[name] for name in __all__})
