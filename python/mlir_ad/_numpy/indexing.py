"""NumPy's indexing, as a slice followed by a gather."""

from typing import Any

import numpy as np

from mlir_ad._core.array import Tracer, to_operand, type_of
from mlir_ad._ir.errors import NonConcreteBooleanIndexError, TracerIntegerConversionError
from mlir_ad._ir.sizes import (
    Shape,
    Size,
    count_steps,
    from_end,
    is_at_least,
    is_dynamic,
    is_one,
    larger,
    same_size,
    smaller,
)
from mlir_ad._ir.types import INT64
from mlir_ad._primitives import indexing, layout
from mlir_ad._primitives.arguments import as_result, as_size
from mlir_ad._primitives.elementwise import ShapeError, broadcast_access, broadcast_shapes
from mlir_ad._primitives.indexing import Sources, Span


def _is_basic(item: Any) -> bool:
    return item is None or item is Ellipsis or isinstance(item, slice)


def _is_number(item: Any) -> bool:
    return is_dynamic(item) or (isinstance(item, int | np.integer) and not isinstance(item, bool))


def _as_index(item: Any) -> Any:
    if _is_basic(item) or _is_number(item):
        return item
    if isinstance(item, str):
        raise IndexError(f"an array cannot be indexed by the string {item!r}")
    index = np.zeros(0, INT64) if isinstance(item, list) and not item else to_operand(item)
    if index.dtype.kind not in "biu":
        raise TypeError(f"an index must be an integer or a mask, but got {type_of(index)}")
    if index.dtype.kind == "b" and isinstance(index, Tracer):
        raise NonConcreteBooleanIndexError(
            f"the mask {type_of(index)} is traced, so the shape of what it selects is unknown. "
            "Use `numpy.where(mask, x, other)`."
        )
    return index


def _is_mask(item: Any) -> bool:
    return isinstance(item, np.ndarray) and item.dtype.kind == "b"


def _axes_taken(item: Any) -> int:
    return item.ndim if _is_mask(item) else int(item is not None and item is not Ellipsis)


def _span_of_slice(item: slice, size: Size) -> tuple[Span, bool]:
    """The elements in rising order, and whether the slice runs the other way."""
    if any(isinstance(part, Tracer) for part in (item.start, item.stop, item.step)):
        raise TracerIntegerConversionError(
            "the bounds of a slice decide its size, so they cannot be traced. Use "
            "`lax.dynamic_slice` or `lax.dynamic_update_slice`, or make them static."
        )
    step = 1 if item.step is None else as_size(item.step)
    if step == 0:
        raise ValueError("the step of a slice cannot be 0")
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def bound(given: Any, default: Size) -> Size:
        if given is None:
            return default
        given = as_size(given)
        if is_at_least(-1, given):
            return larger(given + size, low)
        # Where `size - 1` is negative, it is clamped alike from either end. Left as it is, it gives
        # `x[: size - 1]` the same symbolic size as `x[:-1]`.
        if not same_size(given, size - 1):
            given = from_end(given, size)
        return smaller(larger(given, low), high)

    if step > 0:
        start = bound(item.start, low)
        length = count_steps(bound(item.stop, high) - start, step)
    else:
        last = bound(item.start, high)
        length = count_steps(last - bound(item.stop, low), -step)
        start = larger(smaller(last + (length - 1) * step, size), 0)
    return Span(start, length, 1 if is_one(length) else abs(step)), step < 0


class Selection:
    """An index, resolved against a shape.

    The *part* is what `spans` take of the array, with `reversed` axes flipped. `arrays` then index
    some axes of the part, as `sources` describe, and give an array of `gathered_shape`. Last, new
    axes of size 1 give it `shape`.
    """

    def __init__(self, shape: Shape, key: Any, checks_numbers: bool = True) -> None:
        items = self._expand(shape, key if isinstance(key, tuple) else (key,))
        is_advanced = any(getattr(item, "ndim", 0) for item in items)
        self.spans: list[Span] = []
        self.reversed: list[int] = []
        #: From an axis of the part to its index array.
        self.arrays: dict[int, Any] = {}
        kept: list[int | None] = []
        part: list[Size] = []
        # NumPy puts the indexed axes first, unless nothing stands between them.
        places = [i for i, item in enumerate(items) if not _is_basic(item)]
        are_adjacent = is_advanced and places[-1] - places[0] == len(places) - 1
        first = 0
        for place, item in enumerate(items):
            if are_adjacent and place == places[0]:
                first = len(kept)
            if item is None:
                kept.append(None)
            if item is None or item is Ellipsis:
                continue
            size = shape[len(self.spans)]
            if isinstance(item, slice):
                span, is_reversed = _span_of_slice(item, size)
                self.reversed += [len(part)] * is_reversed
                kept.append(len(part))
            elif getattr(item, "ndim", 0):
                span = Span(0, size)
                self.arrays[len(part)] = item
            else:
                span = Span(self._start(item, size, checks_numbers), 1, is_dropped=True)
            self.spans.append(span)
            part += [span.length] * (not span.is_dropped)
        self.is_whole = all(
            not span.is_dropped and same_size(span.length, size)
            for span, size in zip(self.spans, shape, strict=True)
        )
        self._lay_out(part, kept, first)

    @staticmethod
    def _expand(shape: Shape, key: tuple[Any, ...]) -> list[Any]:
        """An entry for each axis and each new axis. An empty ellipsis stays, as a separator."""
        given = [*map(_as_index, key)]
        if sum(item is Ellipsis for item in given) > 1:
            raise IndexError("an index can hold only one ellipsis")
        rest = len(shape) - sum(map(_axes_taken, given))
        if rest < 0:
            raise IndexError(f"too many indices for an array of shape {shape}")
        if not any(item is Ellipsis for item in given):
            given.append(Ellipsis)
        items: list[Any] = []
        for item in given:
            if item is Ellipsis:
                items += [slice(None)] * rest or [Ellipsis]
            elif _is_mask(item):
                axis = sum(map(_axes_taken, items))
                if not item.ndim or item.shape != shape[axis : axis + item.ndim]:
                    raise IndexError(
                        f"a mask of shape {item.shape} does not fit axis {axis} of {shape}"
                    )
                items += np.nonzero(item)
            else:
                items.append(item)
        return items

    def _start(self, item: Any, size: Size, checks_numbers: bool) -> Any:
        is_static = _is_number(item) and not is_dynamic(item) and not is_dynamic(size)
        if is_static and -size <= int(item) < size:
            return int(item) % size
        if (is_static and checks_numbers) or same_size(size, 0):
            raise IndexError(
                f"index {item} is out of range for axis {len(self.spans)} of size {size}"
            )
        if checks_numbers and _is_number(item):
            # A slice at this offset is not clamped, so compiled code raises the `IndexError`.
            item = as_size(item)
            return item if same_size(item, size - 1) else from_end(item, size)
        return to_operand(item)

    def _lay_out(self, part: list[Size], kept: list[int | None], first: int) -> None:
        try:
            common = broadcast_shapes("indexing", *(x.shape for x in self.arrays.values()))
        except ShapeError as error:
            raise IndexError(str(error)) from None
        sizes = [1 if axis is None else part[axis] for axis in kept]
        self.shape = (*sizes[:first], *common, *sizes[first:])
        sliced = [axis for axis in kept if axis is not None]
        first -= kept[:first].count(None)
        sizes = [part[axis] for axis in sliced]
        self.gathered_shape = (*sizes[:first], *common, *sizes[first:])
        #: The axes of the gathered array that the index arrays run along.
        self.indexed_axes = range(first, first + len(common))

        def source(axis: int) -> Any:
            if axis in self.arrays:
                access = broadcast_access(self.arrays[axis].shape, common)
                return tuple(a + first if isinstance(a, int) else a for a in access)
            place = sliced.index(axis)
            return place if place < first else place + len(common)

        self.sources: Sources = tuple(map(source, range(len(part))))

    def read_part(self, x: Any) -> Any:
        return layout.flip(
            x if self.is_whole else indexing.read_slice(x, self.spans), self.reversed
        )

    def write_part(self, x: Any, part: Any) -> Any:
        part = layout.flip(part, self.reversed)
        return part if self.is_whole else indexing.write_slice(x, part, self.spans)

    def read(self, x: Any) -> Any:
        part = self.read_part(x)
        if self.arrays:
            part = indexing.gather(part, [*self.arrays.values()], self.sources, self.gathered_shape)
        return layout.reshape(part, self.shape)


def get_item(x: Any, key: Any) -> Any:
    return Selection(x.shape, key).read(x)


def index_along(x: Any, item: Any, axis: int) -> Any:
    """`x[:, ..., item]`, where the item is for `axis` and is in range."""
    key = (*[slice(None)] * axis, item, ...)
    if isinstance(x, Tracer) or not isinstance(item, int | slice):
        return get_item(x, key)
    return as_result(x)[key]
