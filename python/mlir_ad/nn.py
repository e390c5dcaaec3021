"""Activations and other parts of neural networks, as in `jax.nn`."""

import math
from typing import Any

from mlir_ad import lax, numpy as xp
from mlir_ad._core.array import Array, ArrayLike
from mlir_ad._numpy.elementwise import elementwise
from mlir_ad._primitives.arguments import (
    Axis,
    as_axis,
    at_least_float32,
    promote_inexact,
    with_size,
)
from mlir_ad.scipy.special import logsumexp

__all__ = [
    "celu",
    "elu",
    "gelu",
    "glu",
    "hard_sigmoid",
    "hard_silu",
    "hard_swish",
    "hard_tanh",
    "leaky_relu",
    "log_sigmoid",
    "log_softmax",
    "logsumexp",
    "mish",
    "one_hot",
    "relu",
    "relu6",
    "selu",
    "sigmoid",
    "silu",
    "soft_sign",
    "softmax",
    "softplus",
    "standardize",
    "swish",
    "tanh",
]

relu = elementwise(
    "relu",
    "`max(x, 0)`, with a derivative of 0 at 0.",
    lambda x: (x <= 0).select(0, x),
    kinds="iuf",
)
relu6 = elementwise(
    "relu6",
    "`clip(x, 0, 6)`, with a derivative of 0 at both ends.",
    lambda x: (x <= 0).select(0, (x >= 6).select(6, x)),
    kinds="iuf",
)
sigmoid = lax.logistic
tanh = xp.tanh


def _floats(x: ArrayLike) -> Any:
    return xp.asarray(*promote_inexact(x))


def softplus(x: ArrayLike) -> Array:
    """`log(1 + exp(x))`, without overflow."""
    return xp.logaddexp(x, 0)


def log_sigmoid(x: ArrayLike) -> Array:
    """`log(sigmoid(x))`, without overflow."""
    return -softplus(-_floats(x))


def soft_sign(x: ArrayLike) -> Array:
    """`x / (1 + abs(x))`."""
    x = _floats(x)
    return x / (1 + abs(x))


def silu(x: ArrayLike) -> Array:
    """`x * sigmoid(x)`."""
    return _floats(x) * sigmoid(x)


def mish(x: ArrayLike) -> Array:
    """`x * tanh(softplus(x))`."""
    return _floats(x) * tanh(softplus(x))


def leaky_relu(x: ArrayLike, negative_slope: ArrayLike = 0.01) -> Array:
    """`x` from 0 on, and `negative_slope * x` below."""
    x = xp.asarray(x)
    return xp.where(x >= 0, x, negative_slope * x)


def elu(x: ArrayLike, alpha: ArrayLike = 1.0) -> Array:
    """`x` above 0, and `alpha * expm1(x)` elsewhere."""
    x = _floats(x)
    return xp.where(x > 0, x, alpha * xp.expm1(xp.where(x > 0, 0, x)))


def celu(x: ArrayLike, alpha: ArrayLike = 1.0) -> Array:
    """`x` above 0, and `alpha * expm1(x / alpha)` elsewhere."""
    x = _floats(x)
    return xp.where(x > 0, x, alpha * xp.expm1(xp.where(x > 0, 0, x) / alpha))


def selu(x: ArrayLike) -> Array:
    """The scaled `elu` of self-normalizing networks."""
    return 1.0507009873554805 * elu(x, 1.6732632423543772)


def gelu(x: ArrayLike, approximate: bool = True) -> Array:
    """`x` times the normal distribution function, by default approximated with `tanh`."""
    x = _floats(x)
    if approximate:
        return x * (0.5 * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))))
    return 0.5 * x * lax.erfc(x * -math.sqrt(0.5))


def glu(x: ArrayLike, axis: int = -1) -> Array:
    """The first half along an axis, times the sigmoid of the second."""
    values, gates = xp.split(x, 2, axis)
    return values * sigmoid(gates)


def hard_tanh(x: ArrayLike) -> Array:
    """`clip(x, -1, 1)`, with a derivative of 1 at both ends."""
    x = xp.asarray(x)
    return xp.where(x > 1, 1, x if x.dtype.kind in "bu" else xp.where(x < -1, -1, x))


def hard_sigmoid(x: ArrayLike) -> Array:
    """`relu6(x + 3) / 6`."""
    return relu6(xp.add(x, 3.0)) / 6.0


def hard_silu(x: ArrayLike) -> Array:
    """`x * hard_sigmoid(x)`."""
    return xp.multiply(x, hard_sigmoid(x))


swish, hard_swish = silu, hard_silu


def _shifted(x: Any, axis: Axis, where: ArrayLike) -> Any:
    x = at_least_float32(x)
    x = x if where is None else xp.where(where, x, -math.inf)
    initial = None if all(isinstance(n, int) and n for n in x.shape) else -math.inf
    return xp.subtract(x, lax.stop_gradient(xp.max(x, axis, keepdims=True, initial=initial)))


def softmax(x: ArrayLike, axis: Axis = -1, where: ArrayLike = None) -> Array:
    """`exp(x)`, scaled to sum to 1 over axes. Elements outside the mask `where` get 0."""
    x = _floats(x)
    weights = xp.exp(_shifted(x, axis, where))
    result = xp.astype(xp.divide(weights, xp.sum(weights, axis, keepdims=True)), x.dtype)
    return result if where is None else xp.where(where, result, 0)


def log_softmax(x: ArrayLike, axis: Axis = -1, where: ArrayLike = None) -> Array:
    """The logarithm of `softmax`, without overflow."""
    x = _floats(x)
    shifted = _shifted(x, axis, where)
    total = xp.sum(xp.exp(shifted), axis, keepdims=True)
    result = xp.astype(xp.subtract(shifted, xp.log(total)), x.dtype)
    return result if where is None else xp.where(where, result, -math.inf)


def standardize(x: ArrayLike, axis: Axis = -1, *, epsilon: ArrayLike = 1e-5) -> Array:
    """Shifts and scales to a mean of 0 and a variance of 1 over axes."""
    x = _floats(x)
    wide = at_least_float32(x)
    centred = wide - xp.mean(wide, axis, keepdims=True)
    scale = lax.rsqrt(xp.mean(centred * centred, axis, keepdims=True) + epsilon)
    return xp.astype(centred * scale, xp.result_type(x, epsilon))


def one_hot(x: ArrayLike, num_classes: int, *, dtype: Any = None, axis: int = -1) -> Array:
    """A new axis with 1 at each index and 0 elsewhere. An index out of range gives only zeros."""
    rank = xp.ndim(x) + 1
    axis = as_axis(axis, rank)
    classes = xp.reshape(xp.arange(num_classes), with_size((1,) * rank, axis, num_classes))
    return xp.astype(xp.equal(xp.expand_dims(x, axis), classes), dtype)
