"""Functions that join, split, repeat and pad arrays."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from mlir_ad._core.array import Array, ArrayLike, Tracer, to_operand, type_of
from mlir_ad._core.dtypes import canonical_dtype
from mlir_ad._ir.errors import ConcretizationTypeError
from mlir_ad._ir.sizes import Size, is_dynamic, same_size, shapes_may_agree
from mlir_ad._ir.types import INT64
from mlir_ad._numpy.indexing import index_along
from mlir_ad._numpy.shaping import atleast_1d, atleast_2d, expand_dims, ndim, ravel, reshape
from mlir_ad._primitives import control, layout
from mlir_ad._primitives.arguments import (
    Axis,
    as_axis,
    as_result,
    as_shape,
    as_size,
    as_sizes,
    promote_args,
    with_size,
)
from mlir_ad._primitives.axes import broadcast_to, positions
from mlir_ad._primitives.elementwise import ShapeError, convert
from mlir_ad._primitives.integers import adopt


def _operands(name: str, arrays: Any, dtype: Any) -> list[Any]:
    arrays = list(arrays)
    if not arrays:
        raise ValueError(f"{name} needs at least one array")
    if dtype is None:
        return promote_args(*arrays)
    return [convert(to_operand(x), canonical_dtype(dtype)) for x in arrays]


def concatenate(arrays: Any, axis: int | None = 0, dtype: Any = None) -> Array:
    """Joins arrays along an axis that they have."""
    parts = _operands("concatenate", arrays, dtype)
    if axis is None:
        parts, axis = [*map(ravel, parts)], 0
    axis = as_axis(axis, parts[0].ndim)
    rest = [(x.ndim, *with_size(x.shape, axis, 0)) for x in parts]
    if not all(shapes_may_agree(shape, rest[0]) for shape in rest):
        shapes = ", ".join(str(x.shape) for x in parts)
        raise ShapeError(f"cannot concatenate the shapes {shapes} along axis {axis}")
    return layout.concatenate(parts, axis)


def stack(arrays: Any, axis: int = 0, dtype: Any = None) -> Array:
    """Joins arrays of one shape along a new axis."""
    parts = _operands("stack", arrays, dtype)
    if not all(shapes_may_agree(x.shape, parts[0].shape) for x in parts):
        raise ShapeError(f"cannot stack the shapes {', '.join(str(x.shape) for x in parts)}")
    return concatenate([expand_dims(x, axis) for x in parts], axis)


def vstack(tup: Any, dtype: Any = None) -> Array:
    """Joins arrays along the first axis, with vectors as rows."""
    return concatenate([*map(atleast_2d, tup)], 0, dtype)


def hstack(tup: Any, dtype: Any = None) -> Array:
    """Joins arrays along the second axis, or vectors end to end."""
    parts = [*map(atleast_1d, tup)]
    return concatenate(parts, 0 if parts and parts[0].ndim == 1 else 1, dtype)


def column_stack(tup: Any) -> Array:
    """Joins arrays along the second axis, with vectors as columns."""
    return concatenate([reshape(x, (-1, 1)) if ndim(x) < 2 else x for x in tup], 1)


def block(arrays: Any) -> Array:
    """Assembles an array from nested lists of blocks."""

    def depth(item: Any) -> int:
        return 1 + max(map(depth, item), default=0) if isinstance(item, list) else 0

    def assemble(item: Any, level: int) -> Array:
        if not level:
            return as_result(to_operand(item))
        if not isinstance(item, list):
            raise ValueError("the lists of block must be nested to the same depth everywhere")
        parts = [assemble(part, level - 1) for part in item]
        rank = max([level, *map(ndim, parts)])
        return concatenate([expand_dims(x, range(rank - x.ndim)) for x in parts], -level)

    return assemble(arrays, depth(arrays))


def append(arr: ArrayLike, values: ArrayLike, axis: int | None = None) -> Array:
    """Joins two arrays, by default flattened."""
    return concatenate([arr, values], axis)


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The slices along an axis."""
    x = to_operand(x)
    axis = as_axis(axis, x.ndim)
    return tuple(index_along(x, i, axis) for i in range(x.shape[axis]))


def array_split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Like `split`, and the parts may differ in size by one."""
    x = to_operand(ary)
    axis = as_axis(axis, x.ndim)
    if np.ndim(indices_or_sections):
        cuts = as_sizes(indices_or_sections)
    elif (count := as_size(indices_or_sections)) > 0:
        each, extra = x.shape[axis] // count, x.shape[axis] % count
        cuts = tuple(i * each + min(i, extra) for i in range(1, count))
    else:
        raise ValueError(f"cannot split an array into {count} parts")
    return [index_along(x, slice(*ends), axis) for ends in itertools.pairwise([0, *cuts, None])]


def split(ary: ArrayLike, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """Splits into a number of equal parts, or at the given indices."""
    parts = array_split(ary, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and not same_size(
        parts[0].shape[axis], parts[-1].shape[axis]
    ):
        size = to_operand(ary).shape[axis]
        raise ValueError(f"cannot split a size of {size} into {indices_or_sections} equal parts")
    return parts


def roll(a: ArrayLike, shift: ArrayLike, axis: Axis = None) -> Array:
    """Shifts elements along axes, and brings those that fall off back at the start."""

    a = as_result(to_operand(a))
    if axis is None:
        return reshape(roll(ravel(a), shift, 0), a.shape)
    shifts = list(shift) if np.ndim(shift) else [shift]
    axes = [as_axis(each, a.ndim) for each in as_sizes(axis)]
    count = max(len(shifts), len(axes))
    shifts, axes = (items * count if len(items) == 1 else items for items in (shifts, axes))
    for amount, along in zip(shifts, axes, strict=True):
        size = a.shape[along]
        if isinstance(amount, Tracer) or is_dynamic(size):
            a = index_along(a, (positions(size) - convert(to_operand(amount), INT64)) % size, along)
        elif size:
            a = concatenate(array_split(a, [-as_size(amount) % size], along)[::-1], along)
    return a


def tile(A: ArrayLike, reps: Any) -> Array:
    """Repeats a whole array along each axis."""
    x, counts = to_operand(A), as_shape(reps)
    shape = (1,) * (len(counts) - x.ndim) + x.shape
    pairs = [*zip((1,) * (x.ndim - len(counts)) + counts, shape, strict=True)]
    spaced = reshape(x, [n for size in shape for n in (1, size)])
    spread = broadcast_to(spaced, [n for pair in pairs for n in pair])
    return reshape(spread, [count * size for count, size in pairs])


def repeat(a: ArrayLike, repeats: Any, axis: int | None = None) -> Array:
    """Repeats each element, a number of times or each its own."""
    x = ravel(a) if axis is None else to_operand(a)
    axis = as_axis(axis or 0, x.ndim)
    if isinstance(repeats, Tracer):
        raise ConcretizationTypeError(
            "the counts of repeat decide its size, so they cannot be traced"
        )
    if np.ndim(repeats):
        return index_along(x, np.repeat(np.arange(x.shape[axis]), repeats), axis)
    spaced = expand_dims(x, axis + 1)
    spread = broadcast_to(spaced, with_size(spaced.shape, axis + 1, repeats))
    return reshape(spread, with_size(x.shape, axis, x.shape[axis] * as_size(repeats)))


def _pairs(name: str, given: Any, rank: int) -> list[Sequence[Any]]:
    """A value for each side of each axis."""
    entries = np.empty(np.shape(given) if isinstance(given, Tracer) else (), object)
    if isinstance(given, Tracer):
        for index in np.ndindex(entries.shape):
            entries[index] = given[index]  # type: ignore[index]
    else:
        entries = _as_objects(given)
    try:
        return list(np.broadcast_to(entries, (rank, 2)))
    except ValueError:
        raise ValueError(
            f"{name} must broadcast to ({rank}, 2), but has shape {entries.shape}"
        ) from None


def _as_objects(given: Any) -> np.ndarray:
    """NumPy would try to convert the traced entries of a list."""
    if isinstance(given, list | tuple) or (isinstance(given, np.ndarray) and given.ndim):
        return np.stack([*map(_as_objects, given)])
    entry = np.empty(1, object)
    entry.fill(given)
    return entry.reshape(())


def _source_positions(mode: str, size: Size, low: Size, high: Size) -> Any:
    from mlir_ad._numpy.elementwise import clip, maximum, minimum

    at = positions(low + size + high) - low
    if mode == "edge":
        return clip(at, 0, size - 1)
    if mode == "wrap":
        return at % size
    last = 2 * size - (2 if mode == "reflect" else 1)
    at = at % maximum(2 * size - 2 if mode == "reflect" else 2 * size, 1)
    return minimum(at, last - at)


def pad(
    array: ArrayLike, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0
) -> Array:
    """Extends each axis. The mode is "constant", "edge", "wrap", "reflect" or "symmetric"."""
    x = as_result(to_operand(array))
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        raise NotImplementedError(f"pad has no mode {mode!r}")
    if not x.ndim:
        return x
    widths = [*map(as_shape, _pairs("pad_width", pad_width, x.ndim))]
    for width in itertools.chain(*widths):
        control.require_at_least(width, 0, "a width of pad is negative")
    if mode != "constant":
        for axis, (low, high) in enumerate(widths):
            if not same_size(low + high, 0):
                x = index_along(x, _source_positions(mode, x.shape[axis], low, high), axis)
        return x

    def filler(value: Any) -> Any:
        return adopt(to_operand(value), x.dtype, type_of(x).weak)

    if not isinstance(constant_values, list | tuple) and not ndim(constant_values):
        return layout.pad(x, filler(constant_values), *zip(*widths, strict=True))
    none = (0,) * x.ndim
    for axis, (before, after) in enumerate(_pairs("constant_values", constant_values, x.ndim)):
        x = layout.pad(x, filler(before), with_size(none, axis, widths[axis][0]), none)
        x = layout.pad(x, filler(after), none, with_size(none, axis, widths[axis][1]))
    return x
