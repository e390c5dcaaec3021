"""Functions that pick elements by position."""

from typing import Any

from mlir_ad._core.array import Array, ArrayLike, to_operand, type_of
from mlir_ad._ir.sizes import is_one, larger, smaller
from mlir_ad._ir.types import INT64, UINT64
from mlir_ad._numpy.elementwise import maximum, remainder
from mlir_ad._numpy.indexing import index_along
from mlir_ad._numpy.shaping import ravel
from mlir_ad._numpy.updates import At, check_mode, fill_outside, is_in_range
from mlir_ad._primitives import indexing, layout
from mlir_ad._primitives.arguments import as_axes, as_axis, as_size, refuse_out, with_size
from mlir_ad._primitives.axes import broadcast_to
from mlir_ad._primitives.elementwise import ShapeError, broadcast_access, broadcast_shapes, convert


def _as_indices(name: str, indices: ArrayLike) -> Any:
    indices = to_operand(indices)
    if indices.dtype.kind not in "iu":
        raise TypeError(f"{name} needs integer indices, but got {type_of(indices)}")
    return indices


def take(
    a: ArrayLike,
    indices: ArrayLike,
    axis: int | None = None,
    out: None = None,
    mode: str | None = None,
    fill_value: ArrayLike = None,
) -> Array:
    """The slices at `indices` along an axis. The mode is "fill", "clip" or "wrap"."""
    refuse_out("take", out)
    x = ravel(a) if axis is None else to_operand(a)
    axis, indices = as_axis(axis or 0, x.ndim), _as_indices("take", indices)
    if mode in ("clip", "wrap"):
        indices = indices if indices.dtype == UINT64 else convert(indices, INT64)
        indices = maximum(indices, 0) if mode == "clip" else remainder(indices, x.shape[axis])
        return index_along(x, indices, axis)
    return At(x)[(*[slice(None)] * axis, indices)].get(mode=mode or "fill", fill_value=fill_value)


def take_along_axis(
    arr: ArrayLike,
    indices: ArrayLike,
    axis: int | None = -1,
    mode: str | None = None,
    fill_value: ArrayLike = None,
) -> Array:
    """For each line along an axis, the elements at that line's indices."""
    check_mode(mode)
    x = ravel(arr) if axis is None else to_operand(arr)
    axis, indices = as_axis(axis or 0, x.ndim), _as_indices("take_along_axis", indices)
    if indices.ndim != x.ndim:
        raise ShapeError(
            f"take_along_axis needs equal ranks, but got {x.shape} and {indices.shape}"
        )
    shape = broadcast_shapes("take_along_axis", with_size(x.shape, axis, 1), indices.shape)
    lines = [i for i, size in enumerate(x.shape) if i == axis or not is_one(size)]
    sources = tuple(broadcast_access(indices.shape, shape) if i == axis else i for i in lines)
    table = layout.reshape(x, tuple(x.shape[i] for i in lines))
    # This only checks the dynamic sizes, which a gather would not.
    table = broadcast_to(table, [x.shape[i] if i == axis else shape[i] for i in lines])
    values = indexing.gather(table, [indices], sources, shape)
    if mode in ("clip", "promise_in_bounds"):
        return values
    return fill_outside(values, is_in_range(indices, x.shape[axis]), fill_value)


def diagonal(a: ArrayLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A diagonal of two axes, which becomes the last axis."""
    x = to_operand(a)
    axes = as_axes((axis1, axis2), x.ndim)
    starts = larger(-as_size(offset), 0), larger(as_size(offset), 0)
    length = larger(
        smaller(*(x.shape[i] - start for i, start in zip(axes, starts, strict=True))), 0
    )
    for axis, start in zip(axes, starts, strict=True):
        x = index_along(x, slice(start, start + length), axis)
    others = [axis for axis in range(x.ndim) if axis not in axes]
    access = tuple(len(others) if axis in axes else others.index(axis) for axis in range(x.ndim))
    return layout.rearrange("diagonal", x, access, (*(x.shape[axis] for axis in others), length))
