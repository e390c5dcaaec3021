"""Brings the arguments of array functions into one form."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from mlir_ad._core.array import ArrayLike, Tracer, to_operand, type_of, wrap
from mlir_ad._core.dtypes import promote, to_inexact
from mlir_ad._ir.sizes import Shape, Size, is_dynamic
from mlir_ad._ir.types import INT32, kind_of
from mlir_ad._primitives.elementwise import ShapeError, convert

Axis = int | Sequence[int] | None


def promote_args(*args: ArrayLike) -> list[Any]:
    operands = [*map(to_operand, args)]
    dtype = operands[0].dtype
    if all(x.dtype == dtype for x in operands):
        return operands
    dtype, weak = promote(map(type_of, operands))
    return [x if x.dtype == dtype else convert(x, dtype, weak) for x in operands]


def promote_inexact(*args: ArrayLike) -> list[Any]:
    operands = promote_args(*args)
    dtype = to_inexact(operands[0].dtype)
    return [x if x.dtype == dtype else convert(x, dtype, type_of(x).weak) for x in operands]


def promote_numeric(*args: ArrayLike) -> list[Any]:
    return [convert(x, INT32) if x.dtype.kind == "b" else x for x in promote_args(*args)]


def require_kind(name: str, x: Any, kinds: str) -> None:
    if kind_of(x.dtype) not in kinds:
        raise TypeError(f"{name} does not take arrays of dtype {x.dtype}")


def as_result(operand: Any) -> Any:
    """An operand that a function returns unchanged."""
    return operand if isinstance(operand, Tracer) else wrap(operand, type_of(operand).weak)


def as_size(size: Any) -> Size:
    return size if is_dynamic(size) else operator.index(size)


def as_sizes(sizes: Any) -> Shape:
    """One size or a sequence of them, as a tuple."""
    is_single = not isinstance(sizes, Iterable) or getattr(sizes, "ndim", 1) == 0
    return tuple(map(as_size, [sizes] if is_single else sizes))


def as_shape(sizes: Any) -> Shape:
    shape = as_sizes(sizes)
    if any(not is_dynamic(size) and size < 0 for size in shape):
        raise ShapeError(f"a shape has no negative sizes, but got {shape}")
    return shape


def as_axes(axis: Axis, rank: int) -> tuple[int, ...]:
    """Axes from 0, in the given order. None means all of them."""
    return tuple(range(rank)) if axis is None else normalize_axis_tuple(axis, rank)


def as_axis(axis: int, rank: int) -> int:
    return np.lib.array_utils.normalize_axis_index(operator.index(axis), rank)


def refuse_out(name: str, out: Any) -> None:
    if out is not None:
        raise TypeError(f"{name} cannot write to `out`; use the array that it returns")


def with_size(shape: Shape, axis: int, size: Size) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])
