"""Brings the arguments of array functions into one form."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from mlir_ad._core.array import ArrayLike, Tracer, to_operand, type_of, wrap
from mlir_ad._core.dtypes import promote, to_inexact
from mlir_ad._ir.sizes import Shape, Size, is_dynamic
from mlir_ad._ir.types import FLOAT32, INT32, INT64, UINT64, DType, is_inexact, kind_of
from mlir_ad._primitives import integers
from mlir_ad._primitives.elementwise import ShapeError, convert

Axis = int | Sequence[int] | None


def promote_args(*args: ArrayLike) -> list[Any]:
    operands = [*map(to_operand, args)]
    dtype = operands[0].dtype
    if all(x.dtype == dtype for x in operands):
        return operands
    dtype, weak = promote(map(type_of, operands))
    return [x if x.dtype == dtype else integers.adopt(x, dtype, weak) for x in operands]


def promote_inexact(*args: ArrayLike) -> list[Any]:
    """Integers go straight to a float, and not through their common integer type."""
    operands = [*map(to_operand, args)]
    dtype = operands[0].dtype
    if is_inexact(dtype) and all(x.dtype == dtype for x in operands):
        return operands
    dtype, weak = promote(map(type_of, operands))
    dtype = to_inexact(dtype)
    return [x if x.dtype == dtype else convert(x, dtype, weak) for x in operands]


def promote_numeric(*args: ArrayLike) -> list[Any]:
    return [convert(x, INT32) if x.dtype.kind == "b" else x for x in promote_args(*args)]


def _mixed_integers(a: ArrayLike, b: ArrayLike) -> tuple[Any, Any, DType | None]:
    """The operands, and their common dtype if they are integers of different dtypes."""
    a, b = to_operand(a), to_operand(b)
    is_mixed = a.dtype.kind in "iu" and b.dtype.kind in "iu" and a.dtype != b.dtype
    return a, b, promote([type_of(a), type_of(b)])[0] if is_mixed else None


def promote_compared(a: ArrayLike, b: ArrayLike) -> list[Any]:
    """Integers keep their values, though that may leave one as uint64 and the other as int64."""
    a, b, dtype = _mixed_integers(a, b)
    if dtype is not None and (
        is_inexact(dtype) or integers.may_not_fit(a, dtype) or integers.may_not_fit(b, dtype)
    ):
        return [x if x.dtype == UINT64 else convert(x, INT64) for x in (a, b)]
    return promote_args(a, b)


def promote_terms(a: ArrayLike, b: ArrayLike) -> list[Any]:
    """For unsigned `x`, `x + -1` is as good as `x - 1`."""
    a, b, dtype = _mixed_integers(a, b)
    if dtype is None or dtype.kind != "u":
        return promote_args(a, b)
    lowest = -integers.limits_of(dtype)[1]
    return [x if x.dtype == dtype else integers.adopt(x, dtype, lowest=lowest) for x in (a, b)]


def promote_bits(a: ArrayLike, b: ArrayLike) -> list[Any]:
    a, b, dtype = _mixed_integers(a, b)
    if dtype is None or is_inexact(dtype):
        return promote_args(a, b)
    return [x if x.dtype == dtype else integers.adopt_bits(x, dtype) for x in (a, b)]


def promote_bounds(is_maximum: bool, *args: ArrayLike) -> list[Any]:
    """A Python integer that always loses a maximum or minimum does not have to fit."""
    a, b, dtype = _mixed_integers(*args)
    if dtype is not None and not is_inexact(dtype):
        low, high = integers.limits_of(dtype)
        bounds = (low, None) if is_maximum else (None, high)
        a, b = (integers.clamp(x, *bounds) if integers.may_not_fit(x, dtype) else x for x in (a, b))
    return promote_args(a, b)


def at_least_float32(x: Any) -> Any:
    """The intermediate values of 16-bit floats would overflow, or lose their few digits."""
    return convert(x, FLOAT32) if kind_of(x.dtype) == "f" and x.dtype.itemsize == 2 else x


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
