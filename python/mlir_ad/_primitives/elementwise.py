"""Operations on each element, with NumPy's broadcasting."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlir_ad._core.array import Tracer, type_of, wrap
from mlir_ad._core.dispatch import Primitive, bind
from mlir_ad._ir import scalar
from mlir_ad._ir.builder import Builder, Value
from mlir_ad._ir.sizes import Shape, is_dynamic, is_one, may_agree
from mlir_ad._ir.structured import Access, tabulate
from mlir_ad._ir.types import INT64, ArrayType, DType


def broadcast_shapes(name: str, *shapes: Shape) -> Shape:
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if is_one(size):
                continue
            if not is_one(result[axis]) and not may_agree(result[axis], size):
                raise ShapeError(
                    f"{name} got shapes that do not broadcast: {', '.join(map(str, shapes))}"
                )
            if is_one(result[axis]) or (is_dynamic(result[axis]) and not is_dynamic(size)):
                result[axis] = size
    return tuple(result)


class ShapeError(TypeError, ValueError):
    """JAX raises one of the bases for shapes that do not fit, and NumPy the other."""


def broadcast_access(shape: Shape, target: Shape) -> Access:
    axes = enumerate(shape, len(target) - len(shape))
    return tuple(["0" if is_one(size) and not is_one(target[i]) else i for i, size in axes])


def _emit_map(
    b: Builder, operands: Sequence[Value], _: Shape, body: Callable[..., Any], *parameters: Any
) -> list[Value]:
    shape = broadcast_shapes("", *(x.type.shape for x in operands))
    inputs = [(x, broadcast_access(x.type.shape, shape)) for x in operands]
    numbers = [x.type.weak for x in operands if x.type.dtype.kind != "b"]
    weak = bool(numbers) and all(numbers)
    return tabulate(b, shape, inputs, lambda *elements: body(*elements, *parameters), weak)


def emit_map(b: Builder, body: Callable[..., Any], *operands: Value) -> Value:
    return _emit_map(b, operands, (), body)[0]


def map_all(name: str, body: Callable[..., Any], operands: Sequence[Any], *parameters: Any) -> Any:
    """Applies `body(*scalars, *parameters)`, which must be the same object at each call."""
    if len(operands) > 1:
        broadcast_shapes(name, *[x.shape for x in operands])
    return bind(Primitive(name, _emit_map, (body, *parameters)), *operands)


def map_elements(name: str, body: Callable[..., Any], *operands: Any) -> Any:
    return map_all(name, body, operands)[0]


def _emit_convert(
    b: Builder, operands: Sequence[Value], _: Shape, dtype: DType, weak: bool
) -> list[Value]:
    (x,) = operands
    if x.type.dtype == dtype:
        return [b.retype(x, ArrayType(x.type.shape, dtype, weak))]
    inputs = [(x, tuple(range(len(x.type.shape))))]
    return tabulate(b, x.type.shape, inputs, lambda element: element.astype(dtype), weak)


def convert(x: Any, dtype: DType, weak: bool = False) -> Any:
    """Returns `x` itself, or a view of it, if the dtype is already right."""
    type = type_of(x)
    weak = weak and dtype.kind != "b"
    if not isinstance(x, Tracer):
        if type.dtype == dtype:
            return wrap(x, weak)
        if dtype.kind in "bc" or type.dtype.kind in "biu":
            return wrap(x.astype(dtype), weak)
        if type.dtype.kind == dtype.kind == "f":
            with np.errstate(over="ignore"):
                return wrap(x.astype(dtype), weak)
    elif type.dtype == dtype and type.weak == weak:
        return x
    return bind(Primitive("convert", _emit_convert, (dtype, weak), data_operands=1), x)[0]


def _emit_iota(
    b: Builder, _: Sequence[Value], shape: Shape, axis: int, dtype: DType
) -> list[Value]:
    return tabulate(b, shape, [], lambda: scalar.loop_index(b, axis).astype(dtype), weak=False)


def iota(shape: Shape, axis: int, dtype: DType = INT64) -> Any:
    return bind(Primitive("iota", _emit_iota, (axis, dtype), shape))[0]


def _emit_size(b: Builder, _: Sequence[Value], sizes: Shape) -> list[Value]:
    return tabulate(b, (), [], lambda: scalar.size(b, sizes[0]).astype(INT64), weak=True)


def size_as_array(size: Any) -> Any:
    return bind(Primitive("size", _emit_size, (), (size,)))[0]
