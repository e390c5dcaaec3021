"""Special functions, as in `jax.scipy.special`."""

import math
from typing import Any

from mlir_ad import lax, numpy as xp
from mlir_ad._core.array import Array, ArrayLike
from mlir_ad._ir import array_functions as _array_functions, statistical_formulas
from mlir_ad._lax.special import bessel, real_operands
from mlir_ad._numpy.elementwise import strong_multiply
from mlir_ad._primitives.arguments import Axis, at_least_float32, promote_inexact
from mlir_ad._primitives.elementwise import convert, map_elements

__all__ = [
    "betainc",
    "betaln",
    "digamma",
    "erf",
    "erfc",
    "erfinv",
    "expit",
    "gammainc",
    "gammaincc",
    "gammaln",
    "i0",
    "i0e",
    "i1",
    "i1e",
    "logit",
    "logsumexp",
    "ndtr",
    "polygamma",
    "xlog1py",
    "xlogy",
    "zeta",
]

erf, erfc, erfinv, expit, gammaln = lax.erf, lax.erfc, lax.erf_inv, lax.logistic, lax.lgamma
digamma, i0e, i1e = lax.digamma, lax.bessel_i0e, lax.bessel_i1e
gammainc, gammaincc, betainc = lax.igamma, lax.igammac, lax.betainc


def _of_reals(name: str, formula: Any, *args: ArrayLike) -> Array:
    return map_elements(name, formula, *real_operands(name, *args)[0])


def logit(x: ArrayLike) -> Array:
    """The inverse of `expit`."""
    return _of_reals("logit", statistical_formulas.logit, x)


def ndtr(x: ArrayLike) -> Array:
    """The distribution function of the standard normal distribution."""
    return _of_reals("ndtr", statistical_formulas.normal_distribution, x)


def i0(x: ArrayLike) -> Array:
    """The modified Bessel function of order 0."""
    return bessel("i0", x, 0, is_scaled=False)


def i1(x: ArrayLike) -> Array:
    """The modified Bessel function of order 1."""
    return bessel("i1", x, 1, is_scaled=False)


def polygamma(n: ArrayLike, x: ArrayLike) -> Array:
    """The derivative of `digamma` of the whole order `n`."""
    return lax.polygamma(n, x)


def zeta(x: ArrayLike, q: ArrayLike = None) -> Array:
    """Hurwitz's zeta function for `x > 1`. Without `q` it is Riemann's."""
    return lax.zeta(x, 1 if q is None else q)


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
