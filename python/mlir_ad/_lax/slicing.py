"""Slices whose start may be traced, and padding."""

import builtins
from collections.abc import Sequence
from typing import Any

from mlir_ad._core.array import Array, ArrayLike, release, to_operand, type_of
from mlir_ad._ir.sizes import Shape, is_at_least, larger, smaller
from mlir_ad._numpy.dtypes import result_type
from mlir_ad._numpy.indexing import get_item, index_along
from mlir_ad._numpy.shaping import expand_dims, ndim, squeeze
from mlir_ad._primitives import control, indexing, layout
from mlir_ad._primitives.arguments import as_axis, as_result, as_shape, as_sizes, with_size
from mlir_ad._primitives.elementwise import ShapeError
from mlir_ad._primitives.indexing import Span
from mlir_ad._primitives.integers import adopt


def _spans(name: str, x: Any, starts: Any, lengths: Shape) -> list[Span]:
    starts = list(starts)
    pairs = zip(lengths, x.shape, strict=False)
    if not len(starts) == len(lengths) == x.ndim or any(
        is_at_least(n, size + 1) for n, size in pairs
    ):
        raise ShapeError(
            f"{name} cannot fit a slice of shape {lengths} with {len(starts)} start indices "
            f"into an array of shape {x.shape}"
        )
    spans = []
    for start, length, size in zip(starts, lengths, x.shape, strict=True):
        if type(start) is int:
            start = larger(smaller(start + size if start < 0 else start, size - length), 0)
        elif (start := to_operand(start)).ndim or start.dtype.kind not in "iu":
            raise TypeError(f"a start index of {name} must be an integer, but is {type_of(start)}")
        spans.append(Span(start, length))
    return spans


def dynamic_slice(operand: ArrayLike, start_indices: Any, slice_sizes: Sequence[int]) -> Array:
    """A slice of a fixed shape. Its start is moved, if need be, so that all of it is inside."""
    x = as_result(to_operand(operand))
    return indexing.read_slice(x, _spans("dynamic_slice", x, start_indices, as_shape(slice_sizes)))


def dynamic_update_slice(operand: ArrayLike, update: ArrayLike, start_indices: Any) -> Array:
    """A new array with one slice replaced. The start is moved as in `dynamic_slice`."""
    x, update = as_result(to_operand(operand)), to_operand(update)
    if update.dtype != x.dtype and not (type_of(update).weak and result_type(x, update) == x.dtype):
        raise TypeError(f"dynamic_update_slice cannot store {type_of(update)} in {type_of(x)}")
    spans = _spans("dynamic_update_slice", x, start_indices, update.shape)
    return indexing.write_slice(x, adopt(update if spans else release(update), x.dtype), spans)


def dynamic_slice_in_dim(
    operand: ArrayLike, start_index: ArrayLike, slice_size: int, axis: int = 0
) -> Array:
    """`dynamic_slice` along one axis."""
    x = to_operand(operand)
    axis = as_axis(axis, x.ndim)
    return dynamic_slice(
        x, with_size((0,) * x.ndim, axis, start_index), with_size(x.shape, axis, slice_size)
    )


def dynamic_index_in_dim(
    operand: ArrayLike, index: ArrayLike, axis: int = 0, keepdims: bool = True
) -> Array:
    """The slice at one index along an axis."""
    part = dynamic_slice_in_dim(operand, index, 1, axis)
    return part if keepdims else squeeze(part, axis)


def dynamic_update_slice_in_dim(
    operand: ArrayLike, update: ArrayLike, start_index: ArrayLike, axis: int
) -> Array:
    """`dynamic_update_slice` along one axis."""
    rank = ndim(operand)
    return dynamic_update_slice(
        operand, update, with_size((0,) * rank, as_axis(axis, rank), start_index)
    )


def dynamic_update_index_in_dim(
    operand: ArrayLike, update: ArrayLike, index: ArrayLike, axis: int
) -> Array:
    """Replaces the slice at one index along an axis."""
    update = expand_dims(update, axis) if ndim(update) < ndim(operand) else update
    return dynamic_update_slice_in_dim(operand, update, index, axis)


def slice(
    operand: ArrayLike,
    start_indices: Sequence[int],
    limit_indices: Sequence[int],
    strides: Sequence[int] | None = None,
) -> Array:
    """A slice with static bounds on every axis."""
    x = to_operand(operand)
    bounds = [*zip(as_shape(start_indices), as_shape(limit_indices), x.shape, strict=True)]
    if any(
        is_at_least(start, stop + 1) or is_at_least(stop, size + 1) for start, stop, size in bounds
    ):
        raise ShapeError(
            f"the slice from {start_indices} to {limit_indices} is not inside {x.shape}"
        )
    for start, stop, size in bounds:
        for outer, inner in ((size, stop), (stop, start)):
            control.require_at_least(outer, inner, "a slice is not inside its array")
    steps = as_shape([1] * x.ndim if strides is None else strides)
    return get_item(
        x, tuple(builtins.slice(*b[:2], step) for b, step in zip(bounds, steps, strict=True))
    )


def slice_in_dim(
    operand: ArrayLike,
    start_index: int | None,
    limit_index: int | None,
    stride: int = 1,
    axis: int = 0,
) -> Array:
    """A slice with static bounds along one axis."""
    x = to_operand(operand)
    return index_along(x, builtins.slice(start_index, limit_index, stride), as_axis(axis, x.ndim))


def pad(
    operand: ArrayLike, padding_value: ArrayLike, padding_config: Sequence[Sequence[int]]
) -> Array:
    """Pads each axis by `(low, high, interior)`. A negative `low` or `high` removes elements."""
    x = as_result(to_operand(operand))
    filler = adopt(to_operand(padding_value), x.dtype, type_of(x).weak)
    config = [*map(as_sizes, padding_config)]
    if filler.ndim or len(config) != x.ndim or any(len(c) != 3 or c[2] < 0 for c in config):
        raise ValueError(
            f"pad needs a scalar and {x.ndim} triples (low, high, interior), but got {config}"
        )
    if any(gap for _, _, gap in config):
        spans = [Span(0, size, gap + 1) for size, (_, _, gap) in zip(x.shape, config, strict=True)]
        shape = tuple(larger((span.length - 1) * span.stride + 1, 0) for span in spans)
        x = indexing.write_slice(layout.full(shape, filler), x, spans)
    low, high = (tuple(larger(c[side], 0) for c in config) for side in (0, 1))
    x = layout.pad(x, filler, low, high)
    if all(is_at_least(n, 0) for c in config for n in c[:2]):
        return x
    kept = (
        builtins.slice(larger(-before, 0), larger(size - larger(-after, 0), 0))
        for size, (before, after, _) in zip(x.shape, config, strict=True)
    )
    return get_item(x, tuple(kept))
