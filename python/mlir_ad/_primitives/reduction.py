"""Reductions, contractions and sliding windows."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlir_ad._core.dispatch import Primitive, bind
from mlir_ad._ir.builder import Builder, Value
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.sizes import Shape
from mlir_ad._ir.structured import Access, accumulate, fill, tabulate
from mlir_ad._ir.types import ArrayType, DType, is_inexact

COMBINERS: dict[str, Callable[[Scalar, Scalar], Scalar]] = {
    "sum": operator.add,
    "prod": operator.mul,
    "max": Scalar.maximum,
    "min": Scalar.minimum,
}


def identity(combiner: str, dtype: DType) -> np.ndarray:
    if combiner in ("sum", "prod"):
        return np.array(combiner == "prod", dtype)
    if is_inexact(dtype):
        limits: Any = -np.inf, np.inf
    else:
        limits = (False, True) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.array(limits[combiner == "min"], dtype)


def _combine(b: Builder, values: Sequence[Value], body: Callable[..., Any]) -> list[Value]:
    type = values[0].type
    inputs = [(x, tuple(range(len(type.shape)))) for x in values]
    return tabulate(b, type.shape, inputs, body, type.weak)


def _parts(b: Builder, z: Value) -> list[Value]:
    return _combine(b, [z], lambda element: (element.real, element.imag))


def _emit_reduce(
    b: Builder, operands: Sequence[Value], _: Shape, combiner: str, axes: tuple[int, ...]
) -> list[Value]:
    (x,) = operands
    if combiner == "sum" and x.type.dtype.kind == "c":
        real, imag = (_emit_reduce(b, [part], (), combiner, axes)[0] for part in _parts(b, x))
        return _combine(b, [real, imag], Scalar.with_imag)
    rank = len(x.type.shape)
    kept = tuple(axis for axis in range(rank) if axis not in axes)
    type = x.type.with_shape(x.type.shape[axis] for axis in kept)
    start = fill(b, type, identity(combiner, type.dtype))
    combine = COMBINERS[combiner]
    inputs = [(x, tuple(range(rank)))]
    return [accumulate(b, rank, inputs, (start, kept), lambda new, total: combine(total, new))]


def reduce(combiner: str, x: Any, axes: Sequence[int]) -> Any:
    parameters, data_operands = (combiner, tuple(axes)), int(combiner == "sum")
    return bind(Primitive(combiner, _emit_reduce, parameters, data_operands=data_operands), x)[0]


def _emit_contract(
    b: Builder, operands: Sequence[Value], shape: Shape, loops: int, accesses: tuple[Access, ...]
) -> list[Value]:
    if operands[0].type.dtype.kind == "c":
        return _emit_complex_contract(b, operands, shape, loops, accesses)

    def body(*elements: Scalar) -> Scalar:
        return elements[-1] + functools.reduce(operator.mul, elements[:-1])

    type = ArrayType(shape, operands[0].type.dtype, all(x.type.weak for x in operands))
    inputs = list(zip(operands, accesses[:-1], strict=True))
    return [accumulate(b, loops, inputs, (fill(b, type, 0), accesses[-1]), body)]


def _emit_complex_contract(
    b: Builder, operands: Sequence[Value], shape: Shape, loops: int, accesses: tuple[Access, ...]
) -> list[Value]:
    """A real contraction for each choice of parts, times the power of i that the choice holds."""
    choices = itertools.product(*(_parts(b, z) for z in operands))
    terms = [_emit_contract(b, choice, shape, loops, accesses)[0] for choice in choices]

    def body(*elements: Scalar) -> Scalar:
        parts: tuple[list[Scalar], ...] = [], []
        for choice, element in enumerate(elements):
            power = choice.bit_count()
            parts[power % 2].append(-element if power % 4 >= 2 else element)
        real, imag = (functools.reduce(operator.add, part) for part in parts)
        return real.with_imag(imag)

    return _combine(b, terms, body)


def contract(name: str, operands: Sequence[Any], accesses: Sequence[Access], shape: Shape) -> Any:
    """Sums the products of the operands. The last access is that of the result."""
    loops = len({axis for access in accesses for axis in access if isinstance(axis, int)})
    is_plain = all(isinstance(axis, int) or axis == "0" for access in accesses for axis in access)
    primitive = Primitive(name, _emit_contract, (loops, tuple(accesses)), shape, is_plain)
    return bind(primitive, *operands)[0]


def window_access(position: int, stride: int, offset: int, dilation: int) -> str:
    return f"d{position} * {stride} + d{offset} * {dilation}"


def _emit_reduce_window(
    b: Builder,
    operands: Sequence[Value],
    shape: Shape,
    combiner: str,
    windows: tuple[tuple[int, int, int], ...],
) -> list[Value]:
    x, start = operands
    access: list[int | str] = []
    sliding: list[int] = []
    for axis, (size, stride, dilation) in enumerate(windows):
        if size == stride == 1:
            access.append(axis)
        else:
            access.append(window_access(axis, stride, len(shape) + len(sliding), dilation))
            sliding.append(size)
    loops = len(shape) + len(sliding)
    # As in upstream's pooling ops, an operand that is never read gives the window its size.
    window = b.empty(x.type.with_shape(sliding))
    inputs = [(x, tuple(access)), (window, tuple(range(len(shape), loops)))]
    combine = COMBINERS[combiner]
    output = start, tuple(range(len(shape)))
    return [accumulate(b, loops, inputs, output, lambda new, _, total: combine(total, new))]


def reduce_window(
    combiner: str, x: Any, start: Any, windows: Sequence[tuple[int, int, int]]
) -> Any:
    """Each window is `(size, stride, dilation)`. `start` has the shape of the result."""
    parameters = combiner, tuple(windows)
    primitive = Primitive("reduce_window", _emit_reduce_window, parameters, start.shape, False)
    return bind(primitive, x, start)[0]
