"""Sorting and searching. Values are gathered by integer positions, which have no derivative."""

import functools
import math
from typing import Any

import numpy as np

from mlir_ad._core.array import Array, ArrayLike, Tracer, to_operand, type_of, wrap
from mlir_ad._core.dispatch import innermost_trace
from mlir_ad._ir.errors import ConcretizationTypeError
from mlir_ad._ir.sizes import is_dynamic, is_empty, shapes_may_agree
from mlir_ad._ir.types import (
    BFLOAT16,
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UINT64,
    is_inexact,
    real_dtype,
)
from mlir_ad._numpy import elementwise as ops, reductions
from mlir_ad._numpy.creation import asarray, zeros
from mlir_ad._numpy.dtypes import result_type
from mlir_ad._numpy.indexing import get_item
from mlir_ad._numpy.shaping import expand_dims, flip, ravel, reshape, size
from mlir_ad._numpy.taking import take_along_axis
from mlir_ad._numpy.updates import At
from mlir_ad._primitives import indexing, sorting
from mlir_ad._primitives.arguments import (
    Axis,
    as_axes,
    as_axis,
    at_least_float32,
    promote_args,
    promote_compared,
    promote_inexact,
    require_kind,
)
from mlir_ad._primitives.axes import broadcast_to, moveaxis, positions
from mlir_ad._primitives.elementwise import ShapeError, convert
from mlir_ad._transforms.linearization import stop_gradient

#: Up to this length, comparing all pairs in vector code is cheaper than a sort.
_LONGEST_PAIRWISE = 64


def _precedes(a: Any, b: Any) -> Any:
    """The order of sorting, which has NaN last."""
    return ops.less(a, b) | (ops.isnan(b) & ~ops.isnan(a))


def _order_by_pairs(x: Any) -> Any:
    place = positions(x.shape[-1])
    own, other = expand_dims(x, -1), expand_dims(x, -2)
    is_earlier = place < expand_dims(place, -1)
    ranks = reductions.sum(ops.where(is_earlier, ~_precedes(own, other), _precedes(other, own)), -1)
    sources = (*range(x.ndim - 1), tuple(range(x.ndim)))
    return indexing.scatter_add(
        zeros(x.shape, INT64), positions(x.shape, x.ndim - 1), [ranks], sources
    )


def order_last_axis(x: Any, descending: bool, first: int | None = None) -> Any:
    """The indices that sort `x`, or the `first` of them."""
    length = x.shape[-1]
    if not innermost_trace([x]) or is_dynamic(length) or length > _LONGEST_PAIRWISE:
        return sorting.argsort([x], descending, first)
    order = (
        length - 1 - flip(_order_by_pairs(flip(x, -1)), -1) if descending else _order_by_pairs(x)
    )
    return order if first is None else get_item(order, (..., slice(first)))


def argsort(
    a: ArrayLike, axis: int | None = -1, *, stable: bool = True, descending: bool = False
) -> Array:
    """The indices that sort along an axis. Equal elements keep their order, and NaN is largest."""
    x = stop_gradient(ravel(a) if axis is None else to_operand(a))
    require_kind("sort", x, "biuf")
    axis = as_axis(axis or 0, x.ndim)
    x = moveaxis(convert(x, FLOAT32) if x.dtype == BFLOAT16 else x, axis, -1)
    order = order_last_axis(x, descending)
    return moveaxis(order, -1, axis)


def sort(
    a: ArrayLike, axis: int | None = -1, *, stable: bool = True, descending: bool = False
) -> Array:
    """Sorts along an axis, with NaN as the largest."""
    return take_along_axis(a, argsort(a, axis, descending=descending), axis, mode="clip")


def lexsort(keys: Any, axis: int = -1) -> Array:
    """The indices that sort by several keys of one shape. The last key counts most."""
    arrays = [stop_gradient(to_operand(key)) for key in keys][::-1]
    if not arrays or not all(shapes_may_agree(x.shape, arrays[0].shape) for x in arrays):
        raise ShapeError(f"lexsort needs keys of one shape, but got {[x.shape for x in arrays]}")
    for key in arrays:
        require_kind("lexsort", key, "biuf")
    return moveaxis(sorting.argsort([moveaxis(key, axis, -1) for key in arrays]), -1, axis)


def quantile(a: ArrayLike, q: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """The quantiles `q`, interpolated linearly, and NaN outside [0, 1]. Their axes come first."""
    (x,), q = promote_inexact(a), convert(to_operand(q), FLOAT64)
    is_outside = ~(ops.greater_equal(q, 0) & ops.less_equal(q, 1))
    axes = as_axes(axis, x.ndim)
    count = size(x, axes)
    x = moveaxis(x, axes, range(len(axes)))
    x = reshape(x, (count, *x.shape[len(axes) :]))
    ordered = sort(x, 0)
    place = ops.multiply(q, count - 1)
    low, high = (
        get_item(ordered, convert(end, INT64)) for end in (ops.floor(place), ops.ceil(place))
    )
    low, high, others = at_least_float32(low), at_least_float32(high), range(1 - x.ndim, 0)
    share = expand_dims(convert(place - ops.floor(place), low.dtype), others)
    result = convert(ops.where(share == 0, low, low * (1 - share) + high * share), x.dtype)
    is_undefined = reductions.any(ops.isnan(x), 0) | expand_dims(is_outside, others)
    result = ops.where(is_undefined, math.nan, result)
    return expand_dims(result, [q.ndim + axis for axis in axes]) if keepdims else result


def percentile(a: ArrayLike, q: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """`quantile`, with `q` from 0 to 100."""
    return quantile(a, convert(to_operand(q), FLOAT64) / 100, axis, keepdims=keepdims)


def median(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """The middle element, or the mean of the middle two."""
    return quantile(a, 0.5, axis, keepdims=keepdims)


def searchsorted(a: ArrayLike, v: ArrayLike, side: str = "left", sorter: ArrayLike = None) -> Array:
    """Where each of `v` would go in the sorted vector `a`."""
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', but got {side!r}")
    a, v = map(stop_gradient, promote_compared(a, v))
    if a.ndim != 1:
        raise ShapeError(f"searchsorted needs a vector to search, but got {type_of(a)}")
    a = a if sorter is None else get_item(a, sorter)

    def is_before(element: Any, value: Any) -> Any:
        return _precedes(element, value) if side == "left" else ~_precedes(value, element)

    (length,) = a.shape
    if is_dynamic(length) or length <= _LONGEST_PAIRWISE:
        return reductions.sum(is_before(a, expand_dims(v, -1)), -1, INT32)
    count = zeros(v.shape, INT32)
    for bit in reversed(range(length.bit_length())):
        more = count + (1 << bit)
        count = ops.where((more <= length) & is_before(get_item(a, more - 1), v), more, count)
    return count


def interp(
    x: ArrayLike, xp: ArrayLike, fp: ArrayLike, left: ArrayLike = None, right: ArrayLike = None
) -> Array:
    """Interpolates linearly between the points `(xp, fp)`, where `xp` rises."""
    x, xp, fp = map(to_operand, (x, xp, fp))
    require_kind("interp", x, "biuf")
    if xp.ndim != 1 or not shapes_may_agree(xp.shape, fp.shape) or is_empty(xp.shape):
        raise ShapeError(f"interp needs vectors of one length, but got {xp.shape} and {fp.shape}")
    has_integers = any(y.dtype.kind in "iu" and not type_of(y).weak for y in (x, xp))
    dtype = result_type(fp, *promote_inexact(x, xp))
    fp = at_least_float32(convert(fp, dtype))
    # Integers such as times need more digits than the float32 that they promote to.
    position_dtype = FLOAT64 if has_integers else real_dtype(fp.dtype)
    x, xp, fp = convert(x, position_dtype), convert(xp, position_dtype), broadcast_to(fp, xp.shape)
    end = ops.clip(searchsorted(xp, x, "right"), 1, xp.shape[0] - 1)
    x0, x1, f0, f1 = (get_item(points, i) for points in (xp, fp) for i in (end - 1, end))
    values = _between_knots(x, x0, x1, f0, f1)
    values = ops.where(x < xp[0], fp[0] if left is None else left, values)
    return convert(ops.where(x > xp[-1], fp[-1] if right is None else right, values), dtype)


def _between_knots(x: Any, x0: Any, x1: Any, f0: Any, f1: Any) -> Any:
    """Starts from the nearer knot, so that the line meets both exactly."""
    at, start, end = map(stop_gradient, (x, x0, x1))
    is_late = ops.equal(at, end) | (ops.subtract(end, at) < ops.subtract(at, start))
    near, far = ops.where(is_late, f1, f0), ops.where(is_late, f0, f1)
    knot = ops.where(is_late, x1, x0)
    offset = ops.where(ops.isinf(knot) & ops.equal(at, knot), 0, ops.subtract(x, knot))
    width = ops.where(x0 == x1, 1, ops.where(is_late, ops.subtract(x0, x1), ops.subtract(x1, x0)))
    share, rise = ops.divide(offset, width), ops.subtract(far, near)
    has_slope = ops.isfinite(rise)
    line = ops.add(near, ops.multiply(share, ops.where(has_slope, rise, 0)))
    weighted = ops.add(ops.multiply(near, 1 - share), ops.multiply(far, share))
    return ops.where(has_slope | (share == 0), line, weighted)


def _concrete(name: str, a: ArrayLike, remedy: str) -> np.ndarray:
    x = stop_gradient(to_operand(a))
    if isinstance(x, Tracer):
        raise ConcretizationTypeError(
            f"the shape of {name} depends on values, but {type_of(x)} is traced. {remedy}"
        )
    return np.asarray(x)


def nonzero(a: ArrayLike) -> tuple[Array, ...]:
    """The indices of the elements that are not 0. It does not run under `jit`."""
    mask = _concrete("nonzero", convert(to_operand(a), BOOL), "Use `where(mask, x, y)`.")
    return tuple(map(wrap, np.nonzero(mask)))


def bincount(
    x: ArrayLike, weights: ArrayLike = None, minlength: int = 0, *, length: int | None = None
) -> Array:
    """How often each integer occurs, or the sum of its weights. Under `jit` it needs `length`."""
    x = to_operand(x)
    require_kind("bincount", x, "iu")
    if length is None:
        length = max(
            minlength, int(_concrete("bincount", x, "Pass `length`.").max(initial=0)) + bool(x.size)
        )
    weights = asarray(1 if weights is None else weights)
    # The additions to one bin are a running sum, so narrow floats make it in a wider type.
    dtype = result_type(weights.dtype, FLOAT64) if is_inexact(weights.dtype) else weights.dtype
    return convert(At(zeros(length, dtype))[ops.maximum(x, 0)].add(weights), weights.dtype)


def polyval(p: ArrayLike, x: ArrayLike) -> Array:
    """A polynomial at `x`. The coefficients start with the highest power."""
    p, x = to_operand(p), to_operand(x)
    if not is_inexact(p.dtype) and not is_inexact(x.dtype):
        # As a sum does, it takes narrow integers to 64 bits.
        p, x = (y if y.dtype == UINT64 else convert(y, INT64) for y in (p, x))
    p, x = map(asarray, promote_args(p, x))
    return functools.reduce(lambda total, c: total * x + c, p, zeros(x.shape, x.dtype))
