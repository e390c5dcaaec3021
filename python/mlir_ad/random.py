"""Random numbers from explicit keys. A key gives the same numbers as in `jax.random`.

The generator is Threefry-2x32 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3").
A key is an array of two uint32.
"""

import math
from typing import Any

import numpy as np

from mlir_ad import lax, numpy as xp
from mlir_ad._core.array import Array, ArrayLike, Tracer, to_operand, type_of
from mlir_ad._core.dtypes import canonical_dtype
from mlir_ad._ir import formulas
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.sizes import Shape, same_shape
from mlir_ad._ir.statistical_formulas import normal_tail_quantile
from mlir_ad._ir.types import FLOAT64, INT64, UINT32, UINT64, DType, kind_of
from mlir_ad._primitives import integers
from mlir_ad._primitives.arguments import as_axis, as_shape, at_least_float32
from mlir_ad._primitives.axes import positions
from mlir_ad._primitives.elementwise import ShapeError, map_all, map_elements

__all__ = [
    "PRNGKey",
    "bernoulli",
    "bits",
    "categorical",
    "choice",
    "exponential",
    "fold_in",
    "gumbel",
    "key",
    "normal",
    "permutation",
    "randint",
    "split",
    "truncated_normal",
    "uniform",
]

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = 0x1BD11BDA
#: The deviations from which `erf` is too close to 1 to tell draws apart.
_TAIL = 2.0


def _threefry(first: Scalar, second: Scalar, counter: Scalar) -> tuple[Scalar, Scalar]:
    keys = first, second, first ^ second ^ _PARITY
    x, y = (counter >> 32).astype(UINT32) + first, counter.astype(UINT32) + second
    for group in range(1, 6):
        for rotation in _ROTATIONS[(group - 1) % 2]:
            x = x + y
            y = x ^ ((y << rotation) | (y >> (32 - rotation)))
        x, y = x + keys[group % 3], y + keys[(group + 1) % 3] + group
    return x, y


def _random_bits(first: Scalar, second: Scalar, counter: Scalar, dtype: DType) -> Scalar:
    x, y = _threefry(first, second, counter)
    return (x.astype(UINT64) << 32) | y.astype(UINT64) if dtype == UINT64 else (x ^ y).astype(dtype)


def _operands(key: ArrayLike, counters: Any) -> list[Any]:
    key = xp.asarray(key)
    if key.dtype != UINT32 or key.shape != (2,):
        raise TypeError(
            f"expected one key from `random.key` or `random.split`, but got {type_of(key)}. Use "
            "`vmap` for a batch of keys."
        )
    return [xp.asarray(key[0]), xp.asarray(key[1]), xp.astype(counters, UINT64)]


def _counters(shape: Any) -> Any:
    shape = as_shape(shape)
    return xp.reshape(positions(math.prod(shape)), shape)


def _integer(what: str, x: ArrayLike) -> Any:
    x = xp.asarray(x)
    if x.ndim or x.dtype.kind not in "iu":
        raise TypeError(f"{what} must be one integer, but is {type_of(x)}")
    return x


def _dtype(name: str, given: Any, default: DType, kinds: str) -> DType:
    dtype = default if given is None else canonical_dtype(given)
    if kind_of(dtype) not in kinds:
        raise ValueError(f"{name} cannot give numbers of dtype {dtype}")
    return dtype


def _shape(name: str, shape: Any, *parameters: ArrayLike) -> Shape:
    needed = xp.broadcast_shapes(*map(xp.shape, parameters))
    shape = needed if shape is None else as_shape(shape)
    if not same_shape(xp.broadcast_shapes(shape, needed), shape):
        raise ShapeError(
            f"the parameters of {name} have shape {needed}, which does not broadcast to {shape}"
        )
    return shape


def key(seed: ArrayLike) -> Array:
    """The key for an integer seed."""
    seed = _integer("a seed", seed)
    high = seed >> 32 if seed.dtype.itemsize == 8 else 0
    return xp.stack([high, seed], dtype=UINT32)


PRNGKey = key


def split(key: ArrayLike, num: Any = 2) -> Array:
    """`num` new keys."""
    return xp.stack(map_all("threefry", _threefry, _operands(key, _counters(num))), -1)


def fold_in(key: ArrayLike, data: ArrayLike) -> Array:
    """A new key, from a key and an integer of 32 bits."""
    counter = xp.astype(_integer("the data of fold_in", data), UINT32)
    return xp.stack(map_all("threefry", _threefry, _operands(key, counter)))


def bits(key: ArrayLike, shape: Any = (), dtype: Any = None) -> Array:
    """Unsigned integers with random bits."""
    dtype = _dtype("bits", dtype, UINT64, "u")
    return map_all("random_bits", _random_bits, _operands(key, _counters(shape)), dtype)[0]


def uniform(
    key: ArrayLike,
    shape: Any = (),
    dtype: Any = None,
    minval: ArrayLike = 0.0,
    maxval: ArrayLike = 1.0,
) -> Array:
    """Floats from `minval` up to `maxval`, which is left out."""
    dtype = _dtype("uniform", dtype, FLOAT64, "f")
    raw = bits(key, _shape("uniform", shape, minval, maxval), f"u{dtype.itemsize}")
    (unit,) = map_all("uniform", formulas.unit_float, [raw], dtype)
    low, high = xp.astype(minval, dtype), xp.astype(maxval, dtype)
    return xp.maximum(low, unit * (high - low) + low)


def normal(key: ArrayLike, shape: Any = (), dtype: Any = None) -> Array:
    """Standard normal numbers."""
    dtype = _dtype("normal", dtype, FLOAT64, "f")
    return math.sqrt(2) * lax.erf_inv(
        uniform(key, shape, dtype, float(xp.finfo(dtype).epsneg) - 1, 1.0)
    )


def truncated_normal(
    key: ArrayLike, lower: ArrayLike, upper: ArrayLike, shape: Any = None, dtype: Any = None
) -> Array:
    """Standard normal numbers between two bounds."""
    dtype = _dtype("truncated_normal", dtype, FLOAT64, "f")
    low, high = (at_least_float32(xp.astype(x, dtype)) for x in (lower, upper))
    unit = uniform(key, _shape("truncated_normal", shape, low, high), low.dtype)
    below_one = 1 - float(xp.finfo(low.dtype).epsneg)
    first, last = (lax.erf(x / math.sqrt(2)) for x in (low, high))
    # An end of `erf`'s range would put a draw on the bound, however far away that is.
    shares = xp.clip(unit * (last - first) + first, -below_one, below_one)
    draws = math.sqrt(2) * lax.erf_inv(shares)
    if _may_be_in_tail(lower, upper):
        is_left = high <= -_TAIL
        is_tail = is_left | (low >= _TAIL)
        share = xp.where(is_left, xp.minimum(1 - unit, below_one), unit)
        start, end = xp.where(is_left, -high, low), xp.where(is_left, -low, high)
        bounds = xp.where(is_tail, start, _TAIL), xp.where(is_tail, end, 2 * _TAIL)
        tail = map_elements("truncated_normal", normal_tail_quantile, share, *bounds)
        draws = xp.where(is_left, -tail, xp.where(is_tail, tail, draws))
    return xp.astype(xp.clip(draws, low, high), dtype)


def _may_be_in_tail(lower: ArrayLike, upper: ArrayLike) -> bool:
    low, high = to_operand(lower), to_operand(upper)
    if isinstance(low, Tracer) or isinstance(high, Tracer):
        return True
    return bool(np.any(low >= _TAIL) or np.any(high <= -_TAIL))


def exponential(key: ArrayLike, shape: Any = (), dtype: Any = None) -> Array:
    """Exponentially distributed numbers of mean 1."""
    return -xp.log1p(-uniform(key, shape, dtype))


def gumbel(key: ArrayLike, shape: Any = (), dtype: Any = None) -> Array:
    """Standard Gumbel numbers."""
    dtype = _dtype("gumbel", dtype, FLOAT64, "f")
    return -xp.log(-xp.log(uniform(key, shape, dtype, xp.finfo(dtype).tiny, 1.0)))


def bernoulli(key: ArrayLike, p: ArrayLike = 0.5, shape: Any = None) -> Array:
    """Booleans that are true with probability `p`."""
    p = xp.asarray(p)
    return xp.less(uniform(key, _shape("bernoulli", shape, p), p.dtype), p)


def _integer_bound(given: ArrayLike, least: int, most: int) -> Any:
    x = xp.asarray(given)
    return integers.clamp(x if x.dtype == UINT64 else xp.astype(x, INT64), least, most)


def randint(
    key: ArrayLike, shape: Any, minval: ArrayLike, maxval: ArrayLike, dtype: Any = None
) -> Array:
    """Integers from `minval` up to `maxval`, which is left out."""
    dtype = _dtype("randint", dtype, INT64, "iu")
    shape = _shape("randint", shape, minval, maxval)
    unsigned = UINT64 if dtype.itemsize == 8 else UINT32
    least, most = integers.limits_of(dtype)
    low, high = _integer_bound(minval, least, most), _integer_bound(maxval, least, most + 1)
    span = xp.where(xp.greater(high, low), xp.astype(high, unsigned) - xp.astype(low, unsigned), 1)
    # Two draws make a number of twice the width, whose remainder is nearly uniform. A span of 0
    # stands for the whole range.
    upper, lower = (bits(each, shape, unsigned) for each in split(key))
    weight = xp.remainder(xp.square(xp.remainder(2 ** (4 * unsigned.itemsize), span)), span)
    offset = xp.remainder(xp.remainder(upper, span) * weight + xp.remainder(lower, span), span)
    return xp.astype(xp.astype(low, unsigned) + xp.where(span == 0, lower, offset), dtype)


def categorical(key: ArrayLike, logits: ArrayLike, axis: int = -1, shape: Any = None) -> Array:
    """Indices along an axis, with the probabilities `softmax(logits, axis)`."""
    logits = xp.asarray(logits)
    axis = as_axis(axis, logits.ndim) - logits.ndim
    classes = logits.shape[axis]
    batch = list(_shape("categorical", shape, xp.moveaxis(logits, axis, 0)[0]))
    batch.insert(len(batch) + 1 + axis, classes)
    return xp.argmax(gumbel(key, batch, logits.dtype) + logits, axis)


def permutation(key: ArrayLike, x: ArrayLike, axis: int = 0) -> Array:
    """An array shuffled along an axis, or `arange(x)` shuffled."""
    if not xp.ndim(x):
        order = xp.arange(x)
        # Enough rounds for ties between 32-bit sort keys not to matter.
        for _ in range(math.ceil(3 * math.log(max(x, 1)) / math.log(2**32 - 1))):
            key, round_key = split(key)
            order = xp.take(order, xp.argsort(bits(round_key, x, UINT32)), mode="clip")
        return order
    return xp.take(x, permutation(key, xp.size(x, axis)), axis, mode="clip")


def choice(
    key: ArrayLike,
    a: ArrayLike,
    shape: Any = (),
    replace: bool = True,
    p: ArrayLike = None,
    axis: int = 0,
) -> Array:
    """Draws from an array along an axis, or from `arange(a)`, by default uniformly."""
    shape = as_shape(shape)
    count, draws = xp.size(a, axis) if xp.ndim(a) else int(a), math.prod(shape)
    if draws and (count <= 0 or (not replace and draws > count)):
        raise ValueError(f"cannot draw {draws} from {count} elements with replace={replace}")
    if p is None:
        indices = randint(key, shape, 0, count) if replace else permutation(key, count)[:draws]
    elif xp.shape(p) != (count,):
        raise ShapeError(
            f"p must have a probability for each of {count} elements, but has shape {xp.shape(p)}"
        )
    elif replace:
        totals = xp.cumsum(xp.multiply(p, 1.0))
        indices = xp.searchsorted(totals, totals[-1] * (1 - uniform(key, shape, totals.dtype)))
    else:
        logits = xp.log(p)
        indices = lax.top_k(gumbel(key, count, logits.dtype) + logits, draws)[1]
    indices = xp.reshape(xp.astype(indices, INT64), shape)
    return xp.take(a, indices, axis, mode="clip") if xp.ndim(a) else indices
