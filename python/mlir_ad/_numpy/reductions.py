"""Sums, extrema and statistics over axes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlir_ad._core.array import Array, ArrayLike, to_operand, type_of
from mlir_ad._core.dtypes import canonical_dtype, to_inexact
from mlir_ad._ir.sizes import is_dynamic, is_empty, shapes_may_agree
from mlir_ad._ir.types import (
    BOOL,
    COMPLEX64,
    COMPLEX128,
    FLOAT32,
    FLOAT64,
    INT64,
    UINT64,
    DType,
    is_inexact,
    real_dtype,
)
from mlir_ad._numpy import elementwise as ops
from mlir_ad._numpy.creation import full
from mlir_ad._numpy.indexing import index_along
from mlir_ad._numpy.joining import concatenate
from mlir_ad._numpy.shaping import expand_dims, flip, ravel, reshape, size
from mlir_ad._numpy.taking import diagonal
from mlir_ad._primitives import control, reduction
from mlir_ad._primitives.arguments import (
    Axis,
    as_axes,
    as_axis,
    as_result,
    at_least_float32,
    promote_inexact,
    refuse_out,
    require_kind,
    with_size,
)
from mlir_ad._primitives.axes import broadcast_to, moveaxis, positions
from mlir_ad._primitives.composite import composite
from mlir_ad._primitives.elementwise import convert
from mlir_ad._transforms.scan import scan

_COMBINERS: dict[str, Callable[..., Any]] = {
    "sum": ops.add,
    "prod": ops.multiply,
    "max": ops.maximum,
    "min": ops.minimum,
}


def _require_elements(name: str, x: Any, axes: Sequence[int]) -> None:
    for axis in axes:
        control.require_at_least(x.shape[axis], 1, f"{name} of an empty axis")


def _reduce(combiner: str, x: Any, axis: Axis, keepdims: bool, initial: Any, where: Any) -> Array:
    axes, type = as_axes(axis, x.ndim), type_of(x)
    if combiner in ("max", "min"):
        require_kind(combiner, x, "biuf")
        if initial is None and (where is not None or is_empty([x.shape[i] for i in axes])):
            raise ValueError(f"{combiner} needs `initial` for a mask or an empty axis; got {type}")
        if initial is None:
            _require_elements(combiner, x, axes)
    else:
        x = at_least_float32(x)
    if where is not None:
        x = ops.where(where, x, reduction.identity(combiner, x.dtype))
        axes = as_axes(axis, x.ndim)
    result = reduction.reduce(combiner, x, axes)
    if initial is not None:
        if (initial := to_operand(initial)).ndim:
            raise ValueError(f"initial must be a scalar, but is {type_of(initial)}")
        is_integer = initial.dtype.kind in "iu" and x.dtype.kind in "iu"
        initial = initial if is_integer and type_of(initial).weak else convert(initial, x.dtype)
        result = _COMBINERS[combiner](initial, result)
    result = convert(result, type.dtype, type.weak and combiner in ("max", "min"))
    return expand_dims(result, axes) if keepdims else result


def _for_totals(a: ArrayLike, dtype: Any) -> Any:
    x = to_operand(a)
    if dtype is not None:
        return convert(x, canonical_dtype(dtype))
    return convert(x, UINT64 if x.dtype.kind == "u" else INT64) if x.dtype.kind in "biu" else x


def sum(
    a: ArrayLike,
    axis: Axis = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = None,
) -> Array:
    """The sum over axes, by default all of them."""
    refuse_out("sum", out)
    return _reduce("sum", _for_totals(a, dtype), axis, keepdims, initial, where)


def prod(
    a: ArrayLike,
    axis: Axis = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = None,
) -> Array:
    """The product over axes. Its derivative is right with zeros among the factors."""
    refuse_out("prod", out)
    return _reduce("prod", _for_totals(a, dtype), axis, keepdims, initial, where)


def max(
    a: ArrayLike,
    axis: Axis = None,
    out: None = None,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = None,
) -> Array:
    """The largest element over axes. Tied elements share the derivative."""
    refuse_out("max", out)
    return _reduce("max", to_operand(a), axis, keepdims, initial, where)


def min(
    a: ArrayLike,
    axis: Axis = None,
    out: None = None,
    keepdims: bool = False,
    initial: ArrayLike = None,
    where: ArrayLike = None,
) -> Array:
    """The smallest element over axes. Tied elements share the derivative."""
    refuse_out("min", out)
    return _reduce("min", to_operand(a), axis, keepdims, initial, where)


def all(
    a: ArrayLike,
    axis: Axis = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = None,
) -> Array:
    """Whether every element is true."""
    return prod(a, axis, BOOL, out, keepdims, where=where)


def any(
    a: ArrayLike,
    axis: Axis = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = None,
) -> Array:
    """Whether some element is true."""
    return sum(a, axis, BOOL, out, keepdims, where=where)


def count_nonzero(a: ArrayLike, axis: Axis = None, keepdims: bool = False) -> Array:
    """The number of elements that are not 0."""
    return sum(convert(to_operand(a), BOOL), axis, keepdims=keepdims)


def ptp(a: ArrayLike, axis: Axis = None, out: None = None, keepdims: bool = False) -> Array:
    """The largest element less the smallest."""
    return max(a, axis, out, keepdims) - min(a, axis, out, keepdims)


def _for_statistics(a: ArrayLike, dtype: Any) -> tuple[Any, DType]:
    """The array to compute with, and the dtype of the result."""
    x = to_operand(a)
    dtype = to_inexact(x.dtype) if dtype is None else canonical_dtype(dtype)
    x = convert(x, dtype)
    return (at_least_float32(x) if is_inexact(dtype) else convert(x, FLOAT64)), dtype


def _for_spread(a: ArrayLike, dtype: Any) -> tuple[Any, DType]:
    """As `_for_statistics`. The result is real by default, and no dtype drops a part of `a`."""
    x = to_operand(a)
    if dtype is None:
        x, dtype = _for_statistics(x, None)
        return x, real_dtype(dtype)
    dtype = canonical_dtype(dtype)
    is_complex = x.dtype.kind == "c"
    return _for_statistics(x, np.result_type(dtype, COMPLEX64) if is_complex else dtype)[0], dtype


def _count(x: Any, axis: Axis, keepdims: bool, where: ArrayLike) -> Any:
    if where is None:
        return size(x, axis)
    count = count_nonzero(broadcast_to(where, x.shape), axis, keepdims)
    return convert(count, real_dtype(x.dtype))


def mean(
    a: ArrayLike,
    axis: Axis = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = None,
) -> Array:
    """The arithmetic mean over axes."""
    x, dtype = _for_statistics(a, dtype)
    total = sum(x, axis, None, out, keepdims, where=where)
    return convert(ops.divide(total, _count(x, axis, keepdims, where)), dtype)


def var(
    a: ArrayLike,
    axis: Axis = None,
    dtype: Any = None,
    out: None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = None,
    correction: float | None = None,
) -> Array:
    """The variance. The squares are divided by their number less `ddof`, or `correction`."""
    if ddof != 0 and correction is not None:
        raise ValueError("give either ddof or correction, which mean the same")
    x, dtype = _for_spread(a, dtype)
    centred = x - mean(x, axis, keepdims=True, where=where)
    total = sum(ops.squared_magnitude(centred), axis, None, out, keepdims, where=where)
    count = _count(x, axis, keepdims, where) - (ddof if correction is None else correction)
    if isinstance(count, int | float):
        count = count if count > 0 else math.nan
    else:
        count = ops.where(ops.greater(count, 0), count, math.nan)
    return convert(ops.divide(total, count), dtype)


def std(
    a: ArrayLike,
    axis: Axis = None,
    dtype: Any = None,
    out: None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = None,
    correction: float | None = None,
) -> Array:
    """The square root of `var`."""
    x, dtype = _for_spread(a, dtype)
    variance = var(x, axis, None, out, ddof, keepdims, where=where, correction=correction)
    return convert(ops.sqrt(variance), dtype)


def average(
    a: ArrayLike, axis: int | None = None, weights: ArrayLike = None, *, keepdims: bool = False
) -> Array:
    """The weighted mean. The weights have the array's shape, or run along the axis."""
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    x, weights = promote_inexact(a, weights)
    dtype, x, weights = x.dtype, at_least_float32(x), at_least_float32(weights)
    if not shapes_may_agree(x.shape, weights.shape):
        if axis is None or not shapes_may_agree(weights.shape, [size(x, axis)]):
            raise ValueError(
                f"weights of shape {weights.shape} fit neither {x.shape} nor axis {axis}"
            )
        weights = reshape(weights, with_size((1,) * x.ndim, as_axis(axis, x.ndim), -1))
    total = sum(ops.multiply(x, weights), axis, keepdims=keepdims)
    return convert(total / sum(weights, axis, keepdims=keepdims), dtype)


def _numbers(a: ArrayLike, where: ArrayLike) -> Any:
    return ~ops.isnan(a) if where is None else ops.logical_and(~ops.isnan(a), where)


def nansum(
    a: ArrayLike,
    axis: Axis = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    where: ArrayLike = None,
) -> Array:
    """The sum of the elements that are not NaN."""
    return sum(a, axis, dtype, keepdims=keepdims, where=_numbers(a, where))


def nanmean(
    a: ArrayLike,
    axis: Axis = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    where: ArrayLike = None,
) -> Array:
    """The mean of the elements that are not NaN."""
    return mean(a, axis, dtype, keepdims=keepdims, where=_numbers(a, where))


def nanvar(a: ArrayLike, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    """The variance of the elements that are not NaN."""
    return var(a, axis, ddof=ddof, keepdims=keepdims, where=~ops.isnan(a))


def nanstd(a: ArrayLike, axis: Axis = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    """The square root of `nanvar`."""
    return std(a, axis, ddof=ddof, keepdims=keepdims, where=~ops.isnan(a))


def _extreme_number(combiner: str, a: ArrayLike, axis: Axis, keepdims: bool) -> Array:
    x = to_operand(a)
    if not is_inexact(x.dtype):
        return _reduce(combiner, x, axis, keepdims, None, None)
    numbers = ops.where(ops.isnan(x), reduction.identity(combiner, x.dtype), x)
    extreme = _reduce(combiner, numbers, axis, keepdims, None, None)
    return ops.where(all(ops.isnan(x), axis, keepdims=keepdims), math.nan, extreme)


def nanmax(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """The largest element that is not NaN, or NaN if there is none."""
    return _extreme_number("max", a, axis, keepdims)


def nanmin(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """The smallest element that is not NaN, or NaN if there is none."""
    return _extreme_number("min", a, axis, keepdims)


def trace(
    a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None
) -> Array:
    """The sum along a diagonal."""
    return sum(diagonal(a, offset, axis1, axis2), -1, dtype)


def allclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-05,
    atol: ArrayLike = 1e-08,
    equal_nan: bool = False,
) -> Array:
    """Whether `isclose` holds everywhere."""
    return all(ops.isclose(a, b, rtol, atol, equal_nan))


def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> Array:
    """Whether the shapes and all elements are equal."""
    if to_operand(a1).shape != to_operand(a2).shape:
        return as_result(np.array(False))
    same = ops.equal(a1, a2)
    return all(same | (ops.isnan(a1) & ops.isnan(a2)) if equal_nan else same)


def _first_extreme(x: Any, combiner: str, axis: int) -> Any:
    is_extreme = ops.equal(x, expand_dims(reduction.reduce(combiner, x, [axis]), axis)) | ops.isnan(
        x
    )
    candidates = ops.where(is_extreme, positions(x.shape, axis), np.iinfo(INT64).max)
    return reduction.reduce("min", candidates, [axis])


def _arg_extreme(combiner: str, a: ArrayLike, axis: int | None, out: None, keepdims: bool) -> Array:
    refuse_out(f"arg{combiner}", out)
    a = to_operand(a)
    require_kind(f"arg{combiner}", a, "biuf")
    x = ravel(a) if axis is None else a
    along = as_axis(axis or 0, x.ndim)
    if is_empty([x.shape[along]]):
        raise ValueError(f"arg{combiner} of an empty axis, in {type_of(a)}")
    _require_elements(f"arg{combiner}", x, [along])
    (index,) = composite(f"arg{combiner}", _first_extreme, [x], combiner, along)
    return expand_dims(index, as_axes(axis, a.ndim)) if keepdims else index


def argmax(
    a: ArrayLike, axis: int | None = None, out: None = None, keepdims: bool = False
) -> Array:
    """The index of the first largest element, or of the first NaN."""
    return _arg_extreme("max", a, axis, out, keepdims)


def argmin(
    a: ArrayLike, axis: int | None = None, out: None = None, keepdims: bool = False
) -> Array:
    """The index of the first smallest element, or of the first NaN."""
    return _arg_extreme("min", a, axis, out, keepdims)


#: A running sum is kept in these types, whose rounding errors no length makes visible.
_RUNNING_SUM_TYPES = {FLOAT32: FLOAT64, COMPLEX64: COMPLEX128}


#: The types that have no wider one are summed in blocks of this many, if there are several.
_RUNNING_SUM_BLOCK = 1024


def _scan_along(x: Any, combiner: str, axis: int, reverse: bool) -> Any:
    rows = moveaxis(at_least_float32(x), axis, 0)
    dtype = _RUNNING_SUM_TYPES.get(rows.dtype, rows.dtype) if combiner == "sum" else rows.dtype

    def step(total: Any, row: Any) -> tuple[Any, Any]:
        total = _COMBINERS[combiner](total, convert(row, dtype))
        return total, convert(total, rows.dtype)

    start = full(rows.shape[1:], reduction.identity(combiner, dtype))
    return convert(moveaxis(scan(step, start, rows, reverse=reverse)[1], 0, axis), x.dtype)


def _sum_in_blocks(x: Any, axis: int) -> Any:
    rows = moveaxis(x, axis, 0)
    count, rest = rows.shape[0], rows.shape[1:]
    blocks = -(-count // _RUNNING_SUM_BLOCK)
    padding = full((blocks * _RUNNING_SUM_BLOCK - count, *rest), 0, x.dtype)
    padded = reshape(concatenate([rows, padding]), (blocks, _RUNNING_SUM_BLOCK, *rest))
    within = accumulate("sum", padded, 1)
    # A running sum of the totals keeps the result ascending where the terms are positive.
    (ends,) = composite("cumsum", _scan_along, [within[:-1, -1]], "sum", 0, False)
    starts = concatenate([full((1, *rest), 0, x.dtype), ends])
    sums = reshape(within + expand_dims(starts, 1), (blocks * _RUNNING_SUM_BLOCK, *rest))
    return moveaxis(sums[:count], 0, axis)


def accumulate(
    combiner: str, a: ArrayLike, axis: int | None, dtype: Any = None, reverse: bool = False
) -> Array:
    x = ravel(a) if axis is None else to_operand(a)
    if dtype is not None or (x.dtype.kind == "b" and combiner in ("sum", "prod")):
        x = _for_totals(x, dtype)
    axis = as_axis(axis or 0, x.ndim)
    if is_empty(x.shape):
        return as_result(x)
    count = x.shape[axis]
    is_long = not is_dynamic(count) and count > 16 * _RUNNING_SUM_BLOCK
    if combiner == "sum" and x.dtype in (FLOAT64, COMPLEX128) and is_long:
        return (
            flip(_sum_in_blocks(flip(x, axis), axis), axis) if reverse else _sum_in_blocks(x, axis)
        )
    return composite(f"cum{combiner}", _scan_along, [x], combiner, axis, reverse)[0]


def cumsum(a: ArrayLike, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
    """The running sum along an axis, or of the flattened array."""
    refuse_out("cumsum", out)
    return accumulate("sum", a, axis, dtype)


def cumprod(a: ArrayLike, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
    """The running product along an axis, or of the flattened array."""
    refuse_out("cumprod", out)
    return accumulate("prod", a, axis, dtype)


def _cumulative(
    combiner: str, x: ArrayLike, axis: int | None, dtype: Any, include_initial: bool
) -> Array:
    x = _for_totals(x, dtype)
    if axis is None and x.ndim != 1:
        raise ValueError(f"cumulative_{combiner} needs an axis for an array of shape {x.shape}")
    axis = as_axis(axis or 0, x.ndim)
    totals = accumulate(combiner, x, axis, x.dtype)
    if not include_initial:
        return totals
    start = full(with_size(x.shape, axis, 1), reduction.identity(combiner, x.dtype))
    return concatenate([start, totals], axis)


def cumulative_sum(
    x: ArrayLike, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    """The running sum, which can start with 0."""
    return _cumulative("sum", x, axis, dtype, include_initial)


def cumulative_prod(
    x: ArrayLike, /, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Array:
    """The running product, which can start with 1."""
    return _cumulative("prod", x, axis, dtype, include_initial)


def diff(
    a: ArrayLike, n: int = 1, axis: int = -1, prepend: ArrayLike = None, append: ArrayLike = None
) -> Array:
    """The differences of neighbours along an axis, taken `n` times."""
    x = as_result(to_operand(a))
    axis = as_axis(axis, x.ndim)
    if n < 0:
        raise ValueError(f"the order of diff cannot be negative, but is {n}")
    parts = [to_operand(part) for part in (prepend, x, append) if part is not None]
    if n and len(parts) > 1:
        edge = with_size(x.shape, axis, 1)
        x = concatenate([part if part.ndim else broadcast_to(part, edge) for part in parts], axis)
    subtract = ops.not_equal if x.dtype.kind == "b" else ops.subtract
    for _ in range(n):
        x = subtract(index_along(x, slice(1, None), axis), index_along(x, slice(-1), axis))
    return x


def trapezoid(y: ArrayLike, x: ArrayLike = None, dx: ArrayLike = 1.0, axis: int = -1) -> Array:
    """The integral along an axis by the trapezoidal rule."""
    given = (*promote_inexact(y), dx) if x is None else (y, x)
    y, spacing = map(as_result, promote_inexact(*given))
    dtype, y, spacing = y.dtype, at_least_float32(y), at_least_float32(spacing)
    along = as_axis(axis, y.ndim)
    from_last = along - y.ndim
    if x is not None and spacing.ndim == 1:
        spacing = expand_dims(diff(spacing), range(from_last + 1, 0))
    elif x is not None:
        spacing = diff(spacing, axis=axis)
    heights = index_along(y, slice(1, None), along) + index_along(y, slice(-1), along)
    return convert(0.5 * sum(ops.multiply(spacing, heights), from_last), dtype)
