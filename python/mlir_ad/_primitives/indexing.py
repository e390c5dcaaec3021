"""Reads and writes at computed positions. Every position is clamped into its array."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mlir_ad._core.array import Tracer, type_of
from mlir_ad._core.dispatch import Primitive, bind
from mlir_ad._ir import scalar
from mlir_ad._ir.builder import Builder, Value
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.sizes import Shape, Size, is_empty
from mlir_ad._ir.structured import Access, tabulate
from mlir_ad._ir.types import INT64
from mlir_ad._primitives.layout import zeros


class Span(NamedTuple):
    """The part of one axis that a slice takes."""

    #: A size, or an integer array of rank 0. An array counts from the end if it is negative.
    start: Any
    length: Size
    stride: int = 1
    #: Whether the slice lacks this axis, whose length is then 1.
    is_dropped: bool = False

    @property
    def is_computed(self) -> bool:
        return isinstance(self.start, np.ndarray | Tracer)


def shape_of_slice(spans: Sequence[Span]) -> Shape:
    return tuple(span.length for span in spans if not span.is_dropped)


def _clamp(index: Scalar, size: Size, last: Size) -> Scalar:
    if index.kind != "i":
        # Compared before the cast, since the largest values would turn negative in it.
        wide = index.astype(np.dtype(np.uint64))
        return wide.minimum(scalar.size(index.builder, last).astype(wide.dtype)).to_index()
    index = index.to_index()
    return (index < 0).select(index + size, index).minimum(last).maximum(0)


def _emit_clamp(b: Builder, operands: Sequence[Value], sizes: Shape) -> list[Value]:
    (index,), (size,) = operands, sizes
    inputs = [(index, tuple(range(len(index.type.shape))))]
    return tabulate(
        b, index.type.shape, inputs, lambda i: _clamp(i, size, size - 1).astype(INT64), False
    )


def clamp_index(index: Any, size: Size) -> Any:
    """The position that a read at `index` uses."""
    return bind(Primitive("clamp_index", _emit_clamp, (), (size,)), index)[0]


def _bind_slice(name: str, emitter: Any, arrays: Sequence[Any], spans: Sequence[Span]) -> Any:
    layout = tuple((span.is_computed, span.stride, span.is_dropped) for span in spans)
    sizes = [span.length for span in spans] + [span.start for span in spans if not span.is_computed]
    starts = [span.start for span in spans if span.is_computed]
    primitive = Primitive(name, emitter, (layout,), tuple(sizes), data_operands=len(arrays))
    return bind(primitive, *arrays, *starts)[0]


Layout = tuple[tuple[bool, int, bool], ...]


def _slice_text(
    b: Builder, whole: Value, starts: Sequence[Value], sizes: Shape, layout: Layout
) -> tuple[str, Shape]:
    lengths, fixed, computed = sizes[: len(layout)], iter(sizes[len(layout) :]), iter(starts)
    offsets = [
        _clamp(scalar.extract(b, next(computed)), size, size - length).name
        if is_array
        else next(fixed)
        for (is_array, _, _), size, length in zip(layout, whole.type.shape, lengths, strict=True)
    ]
    text = (
        f"{whole.name}{b.mixed(offsets)} {b.mixed(lengths)} {[stride for _, stride, _ in layout]}"
    )
    return text, tuple(n for n, (_, _, dropped) in zip(lengths, layout, strict=True) if not dropped)


def _emit_slice(b: Builder, operands: Sequence[Value], sizes: Shape, layout: Layout) -> list[Value]:
    x, *starts = operands
    text, shape = _slice_text(b, x, starts, sizes, layout)
    type = x.type.with_shape(shape)
    return [b.op(f"tensor.extract_slice {text} : {x.type.mlir} to {type.mlir}", type)]


def read_slice(x: Any, spans: Sequence[Span]) -> Any:
    shape = shape_of_slice(spans)
    if is_empty(shape):
        return zeros(type_of(x).with_shape(shape))
    return _bind_slice("slice", _emit_slice, [x], spans) if spans else x


def _emit_update(
    b: Builder, operands: Sequence[Value], sizes: Shape, layout: Layout
) -> list[Value]:
    x, update, *starts = operands
    text, shape = _slice_text(b, x, starts, sizes, layout)
    update = b.cast(update, update.type.with_shape(shape))
    text = f"tensor.insert_slice {update.name} into {text} : {update.type.mlir} into {x.type.mlir}"
    return [b.op(text, x.type._replace(weak=x.type.weak and update.type.weak))]


def write_slice(x: Any, update: Any, spans: Sequence[Span]) -> Any:
    if is_empty(update.shape):
        return x
    return _bind_slice("update_slice", _emit_update, [x, update], spans) if spans else update


#: For each axis of the indexed array: the axis of the result that runs along it, or the access of
#: the next index array.
Sources = tuple[int | Access, ...]


def _emit_gather(
    b: Builder, operands: Sequence[Value], shape: Shape, sources: Sources
) -> list[Value]:
    x, *indices = operands

    def body(*elements: Scalar) -> Scalar:
        given = iter(elements)
        position = [
            scalar.loop_index(b, source)
            if isinstance(source, int)
            else _clamp(next(given), n, n - 1)
            for source, n in zip(sources, x.type.shape, strict=True)
        ]
        return scalar.extract(b, x, *position)

    accesses = [source for source in sources if not isinstance(source, int)]
    return tabulate(b, shape, list(zip(indices, accesses, strict=True)), body, x.type.weak)


def gather(x: Any, indices: Sequence[Any], sources: Sources, shape: Shape) -> Any:
    if is_empty(shape):
        return zeros(type_of(x).with_shape(shape))
    if is_empty(x.shape):
        raise IndexError(f"cannot take elements from an empty array of shape {x.shape}")
    return bind(Primitive("gather", _emit_gather, (sources,), shape, data_operands=1), x, *indices)[
        0
    ]


#: The dialect's names, for floats, signed integers, unsigned ones and bools.
_COMBINERS = {
    "set": ("assign", "assign", "assign", "assign"),
    "add": ("addf", "addi", "addi", "maxu"),
    "multiply": ("mulf", "muli", "muli", "minu"),
    "min": ("minimumf", "mins", "minu", "minu"),
    "max": ("maximumf", "maxs", "maxu", "maxu"),
}


def _emit_scatter(
    b: Builder, operands: Sequence[Value], _: Shape, sources: Sources, how: str
) -> list[Value]:
    x, updates, *indices = operands
    given = iter(indices)
    loops = [Scalar(b, b.fresh_name(), np.dtype(np.int64), "index") for _ in updates.type.shape]

    def coordinate(source: int | Access, size: Size) -> Scalar:
        if isinstance(source, int):
            return loops[source]
        at = (loops[axis] if isinstance(axis, int) else scalar.size(b, 0) for axis in source)
        return _clamp(scalar.extract(b, next(given), *at), size, size - 1)

    with b.region() as lines:
        position = [*map(coordinate, sources, x.type.shape)]
        b.statement(
            f"ad.yield {', '.join(p.name for p in position)} : "
            f"{', '.join(p.type for p in position)}"
        )
    block = ", ".join(f"{loop.name}: index {b.location}" for loop in loops)
    body = "\n".join(lines)
    combiner = _COMBINERS[how]["iub".find(x.type.dtype.kind) + 1]
    op = "ad.scatter_add" if combiner in ("addf", "addi") else f"ad.scatter {combiner}"
    text = f"{op} {updates.name} into {x.name} {{\n^bb0({block}):\n{body}\n}}"
    return [b.op(f"{text} : {updates.type.mlir} into {x.type.mlir}", x.type)]


def scatter(how: str, x: Any, updates: Any, indices: Sequence[Any], sources: Sources) -> Any:
    """Combines `updates` into the elements of `x` that `gather` would read.

    `how` is "set", "add", "multiply", "min" or "max". The last value that is set wins.
    """
    if is_empty(updates.shape) or is_empty(x.shape):
        return x
    return bind(Primitive(f"scatter_{how}", _emit_scatter, (sources, how)), x, updates, *indices)[0]


def scatter_add(x: Any, updates: Any, indices: Sequence[Any], sources: Sources) -> Any:
    """The transpose of `gather`, added to `x`."""
    return scatter("add", x, updates, indices, sources)
