"""Special functions, as in `jax.scipy.special`."""

import math
from typing import Any

from mlir_ad import lax, numpy as xp
from mlir_ad._core.array import Array, ArrayLike
from mlir_ad._numpy.arguments import Axis, promote_inexact
from mlir_ad._numpy.elementwise import strong_multiply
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


def logit(x: ArrayLike) -> Array:
    """The inverse of `expit`."""
    return xp.log(xp.divide(x, xp.subtract(1, x)))


def ndtr(x: ArrayLike) -> Array:
    """The distribution function of the standard normal distribution."""
    return 0.5 * erfc(xp.multiply(promote_inexact(x)[0], -math.sqrt(0.5)))


def digamma(x: ArrayLike) -> Array:
    """The derivative of `gammaln`."""
    (x,) = promote_inexact(x)
    slope = jvp(gammaln, (x,), (xp.ones_like(x),))[1]
    is_pole = xp.less_equal(x, 0) & xp.equal(x, xp.floor(x))
    return xp.select([is_pole | xp.isnan(x), xp.isposinf(x)], [math.nan, math.inf], slope)


def betaln(a: ArrayLike, b: ArrayLike) -> Array:
    """`gammaln(a) + gammaln(b) - gammaln(a + b)`."""
    a, b = promote_inexact(a, b)
    return gammaln(a) + gammaln(b) - gammaln(xp.add(a, b))


def xlogy(x: ArrayLike, y: ArrayLike) -> Array:
    """`x * log(y)`, and 0 where `x` is 0."""
    x, y = promote_inexact(x, y)
    return strong_multiply(x, xp.log(y))


def xlog1py(x: ArrayLike, y: ArrayLike) -> Array:
    """`x * log1p(y)`, and 0 where `x` is 0."""
    x, y = promote_inexact(x, y)
    return strong_multiply(x, xp.log1p(y))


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
    a = a if where is None else xp.where(where, a, -math.inf)
    counted = a if b is None else xp.where(b == 0, -math.inf, a)
    top = xp.max(lax.stop_gradient(counted), axis, keepdims=True, initial=-math.inf)
    top = xp.where(xp.isfinite(top), top, 0)
    terms = xp.exp(xp.subtract(a, top))
    if b is not None:
        terms = b * xp.where((b == 0) & ~xp.isfinite(terms), 0, terms)
    total = xp.sum(terms, axis, keepdims=keepdims)
    result = xp.log(abs(total) if return_sign else total) + xp.reshape(top, total.shape)
    return (result, xp.sign(total)) if return_sign else result
