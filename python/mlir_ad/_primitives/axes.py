"""The few array functions that `vmap` needs too."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlir_ad._core.array import Array, ArrayLike, Tracer, to_operand, wrap
from mlir_ad._core.dispatch import ambient_trace
from mlir_ad._ir.sizes import is_one, may_agree, same_shape
from mlir_ad._ir.types import INT64
from mlir_ad._primitives import layout
from mlir_ad._primitives.arguments import as_axes, as_result, as_shape
from mlir_ad._primitives.elementwise import ShapeError, broadcast_access, iota


def transpose(a: ArrayLike, axes: Sequence[int] | None = None) -> Array:
    """Puts the axes in the given order, by default the reverse."""
    a = to_operand(a)
    order = tuple(range(a.ndim))[::-1] if axes is None else as_axes(axes, a.ndim)
    if len(order) != a.ndim:
        raise ShapeError(f"{axes} is no order for the axes of an array of shape {a.shape}")
    if not isinstance(a, Tracer):
        return as_result(a.transpose(order))
    if order == tuple(range(a.ndim)):
        return a  # type: ignore[return-value]
    access = tuple(map(order.index, range(a.ndim)))
    return layout.rearrange("transpose", a, access, tuple(a.shape[axis] for axis in order))


def moveaxis(a: ArrayLike, source: int | Sequence[int], destination: int | Sequence[int]) -> Array:
    """Moves axes to new places, and keeps the order of the others."""
    a = to_operand(a)
    rank = a.ndim
    sources = as_axes(source, rank)
    order = [axis for axis in range(rank) if axis not in sources]
    for place, axis in sorted(zip(as_axes(destination, rank), sources, strict=True)):
        order.insert(place, axis)
    return transpose(a, order)


def broadcast_to(array: ArrayLike, shape: Any) -> Array:
    """Repeats an array along new axes and those of size 1."""
    x, shape = to_operand(array), as_shape(shape)
    if same_shape(x.shape, shape):
        return as_result(x)
    pairs = zip(x.shape[::-1], shape[::-1], strict=False)
    if x.ndim > len(shape) or not all(is_one(n) or may_agree(n, m) for n, m in pairs):
        raise ShapeError(f"cannot broadcast an array of shape {x.shape} to {shape}")
    return layout.rearrange("broadcast_to", x, broadcast_access(x.shape, shape), shape)


def positions(shape: Any, axis: int = 0) -> Any:
    """For each element, its index along `axis`."""
    shape = as_shape(shape)
    if ambient_trace.get():
        return iota(shape, axis)
    along = np.arange(shape[axis], dtype=INT64).reshape(-1, *[1] * (len(shape) - axis - 1))
    return wrap(np.broadcast_to(along, shape).copy())
