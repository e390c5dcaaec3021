"""Operations that move elements in a pattern that is known in advance."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mlir_ad._core.array import Tracer, type_of, wrap
from mlir_ad._core.dispatch import Primitive, ambient_trace, bind
from mlir_ad._ir import scalar
from mlir_ad._ir.builder import Builder, Value, names, types
from mlir_ad._ir.sizes import Shape, is_dynamic, is_empty, is_one, is_static, same_shape, same_size
from mlir_ad._ir.structured import Access, fill, tabulate
from mlir_ad._ir.types import ELEMENT_TYPES, ArrayType


def _emit_full(b: Builder, operands: Sequence[Value], shape: Shape) -> list[Value]:
    (x,) = operands
    if x.type.dtype.kind == "c" and x.literal is None:
        return _emit_rearrange(b, operands, shape, ())  # whose transpose is an accurate sum
    return [fill(b, x.type.with_shape(shape), scalar.extract(b, x))]


def full(shape: Shape, x: Any) -> Any:
    """`x` has rank 0."""
    if isinstance(x, Tracer) or ambient_trace.get():
        return bind(Primitive("full", _emit_full, (), shape, data_operands=1), x)[0]
    return wrap(np.full(shape, x), type_of(x).weak)


def zeros(type: ArrayType) -> Any:
    return full(type.shape, wrap(np.zeros((), type.dtype), type.weak))


def _emit_rearrange(
    b: Builder, operands: Sequence[Value], shape: Shape, access: Access
) -> list[Value]:
    (x,) = operands
    return tabulate(b, shape, [(x, access)], lambda element: element, x.type.weak)


def rearrange(name: str, x: Any, access: Access, shape: Shape) -> Any:
    """Transposes and broadcasts: axis `i` of `x` runs along axis `access[i]` of the result."""
    if not access:
        return full(shape, x)
    return bind(Primitive(name, _emit_rearrange, (access,), shape, data_operands=1), x)[0]


def common_groups(source: Shape, target: Shape) -> list[tuple[int, int]]:
    """The pairs of axes at which both shapes can be cut into parts of equal size."""
    cuts = [(0, 0)]
    for i in range(1, len(source)):
        size = math.prod(source[:i])
        later = range(cuts[-1][1] + 1, len(target))
        cuts += [(i, j) for j in later if same_size(size, math.prod(target[:j]))][:1]
    return [*cuts, (len(source), len(target))] if source and target else []


def _reshape_value(b: Builder, x: Value, shape: Shape) -> Value:
    type = x.type.with_shape(shape)
    if is_empty(shape) or is_empty(x.type.shape):
        return fill(b, type, 0)
    cuts = common_groups(x.type.shape, shape)
    merged, split = (
        [list(range(start[side], end[side])) for start, end in itertools.pairwise(cuts)]
        for side in (0, 1)
    )
    is_regular = same_size(math.prod(x.type.shape), math.prod(shape)) and all(
        sum(is_dynamic(shape[axis]) for axis in group) <= 1 for group in split
    )
    if not is_regular:
        counts = (b.index(math.prod(sizes)) for sizes in (x.type.shape, shape))
        b.require_equal(*counts, "a reshape changes the number of elements")  # type: ignore[call-arg]
        if not shape:
            return _reshape_value(b, b.retype(x, x.type.with_shape([1] * len(x.type.shape))), ())
        sizes_type = f"tensor<{len(shape)}xindex>"
        sizes = b.define(f"tensor.from_elements {', '.join(map(b.index, shape))} : {sizes_type}")
        return b.op(
            f"tensor.reshape {x.name}({sizes}) : ({x.type.mlir}, {sizes_type}) -> {type.mlir}", type
        )
    middle = x.type.with_shape(math.prod(x.type.shape[axis] for axis in group) for group in merged)
    if len(merged) < len(x.type.shape):
        x = b.op(
            f"tensor.collapse_shape {x.name} {merged} : {x.type.mlir} into {middle.mlir}", middle
        )
    if len(split) < len(shape):
        text = f"tensor.expand_shape {x.name} {split} output_shape {b.mixed(shape)}"
        x = b.op(f"{text} : {middle.mlir} into {type.mlir}", type)
    return x


def _emit_reshape(b: Builder, operands: Sequence[Value], shape: Shape) -> list[Value]:
    return [_reshape_value(b, operands[0], shape)]


def _emit_move_ones(
    b: Builder, operands: Sequence[Value], _: Shape, ones: tuple[bool, ...]
) -> list[Value]:
    (x,) = operands
    others = (size for size in x.type.shape if not is_one(size))
    return [_reshape_value(b, x, tuple(1 if one else next(others) for one in ones))]


def reshape(x: Any, shape: Shape) -> Any:
    if not isinstance(x, Tracer) and is_static(shape):
        return wrap(x.reshape(shape), type_of(x).weak)
    if same_shape(x.shape, shape):
        return x
    if same_shape(*([size for size in sizes if not is_one(size)] for sizes in (x.shape, shape))):
        return bind(
            Primitive("reshape", _emit_move_ones, (tuple(map(is_one, shape)),), data_operands=1), x
        )[0]
    return bind(Primitive("reshape", _emit_reshape, (), shape, data_operands=1), x)[0]


def _emit_flip(
    b: Builder, operands: Sequence[Value], _: Shape, axes: tuple[int, ...]
) -> list[Value]:
    (x,) = operands
    shape = x.type.shape
    if is_static([shape[axis] for axis in axes]):
        access = tuple(f"{size - 1} - d{i}" if i in axes else i for i, size in enumerate(shape))
        return _emit_rearrange(b, operands, shape, access)

    def body() -> scalar.Scalar:
        at = [scalar.loop_index(b, axis) for axis in range(len(shape))]
        return scalar.extract(
            b,
            x,
            *(at[i].like(size - 1) - at[i] if i in axes else at[i] for i, size in enumerate(shape)),
        )

    return tabulate(b, shape, [], body, x.type.weak)


def flip(x: Any, axes: Sequence[int]) -> Any:
    axes = tuple(axis for axis in axes if not is_one(x.shape[axis]))
    if not axes or is_empty(x.shape):
        return x
    return bind(Primitive("flip", _emit_flip, (axes,), data_operands=1), x)[0]


def _emit_concatenate(b: Builder, operands: Sequence[Value], _: Shape, axis: int) -> list[Value]:
    def shape_with(size: Any) -> Shape:
        return (*operands[0].type.shape[:axis], size, *operands[0].type.shape[axis + 1 :])

    parts = [b.cast(x, x.type.with_shape(shape_with(x.type.shape[axis]))) for x in operands]
    shape = shape_with(sum(x.type.shape[axis] for x in parts))
    type = ArrayType(shape, parts[0].type.dtype, all(x.type.weak for x in parts))
    return [
        b.op(f"tensor.concat dim({axis}) {names(parts)} : ({types(parts)}) -> {type.mlir}", type)
    ]


def concatenate(parts: Sequence[Any], axis: int) -> Any:
    if not any(isinstance(x, Tracer) for x in parts):
        return wrap(np.concatenate(parts, axis), all(type_of(x).weak for x in parts))
    parts = [x for x in parts if not is_empty(x.shape[axis : axis + 1])] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    return bind(
        Primitive("concatenate", _emit_concatenate, (axis,), data_operands=len(parts)), *parts
    )[0]


def _emit_pad(b: Builder, operands: Sequence[Value], sizes: Shape) -> list[Value]:
    x, filler = operands
    rank = len(x.type.shape)
    low, high = sizes[:rank], sizes[rank:]
    type = x.type.with_shape(map(sum, zip(low, x.type.shape, high, strict=True)))
    element = scalar.extract(b, filler)
    block = ", ".join(f"{b.fresh_name()}: index {b.location}" for _ in range(rank))
    return [
        b.op(
            f"tensor.pad {x.name} low{b.mixed(low)} high{b.mixed(high)} {{\n^bb0({block}):\n"
            f"tensor.yield {element.name} : {ELEMENT_TYPES[type.dtype]} {b.location}\n"
            f"}} : {x.type.mlir} to {type.mlir}",
            type,
        )
    ]


def pad(x: Any, filler: Any, low: Shape, high: Shape) -> Any:
    """The widths are not negative."""
    if all(same_size(width, 0) for width in (*low, *high)):
        return x
    return bind(Primitive("pad", _emit_pad, (), (*low, *high), data_operands=2), x, filler)[0]
