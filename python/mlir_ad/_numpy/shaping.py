"""Functions that change the shape of one array, or the order of its axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mlir_ad._core.array import Array, ArrayLike, Tracer, release, to_operand, type_of, wrap
from mlir_ad._ir.errors import DynamicSizeError
from mlir_ad._ir.sizes import Shape, is_dynamic, is_empty, is_one, may_agree
from mlir_ad._primitives import elementwise, layout
from mlir_ad._primitives.arguments import Axis, as_axes, as_axis, as_shape, as_sizes
from mlir_ad._primitives.axes import broadcast_to, transpose
from mlir_ad._primitives.elementwise import ShapeError


def shape(a: ArrayLike) -> Shape:
    """The size of each axis."""
    return to_operand(a).shape


def ndim(a: ArrayLike) -> int:
    """The number of axes."""
    return len(shape(a))


def isscalar(element: Any) -> bool:
    """Whether it is a number, or an array of rank 0."""
    return bool(np.isscalar(element)) or getattr(element, "ndim", None) == 0


def size(a: ArrayLike, axis: Axis = None) -> int:
    """The number of elements, in all or along some axes."""
    sizes = shape(a)
    return math.prod(sizes[i] for i in as_axes(axis, len(sizes)))


def reshape(a: ArrayLike, shape: Any, order: str = "C", *, copy: bool | None = None) -> Array:
    """The same elements in another shape. One size may be -1."""
    a, given = release(to_operand(a)) if copy else to_operand(a), as_sizes(shape)
    if order == "F":
        return transpose(reshape(transpose(a), given[::-1]))
    if order != "C":
        raise ValueError(f"order must be 'C' or 'F', but got {order!r}")
    count = math.prod(a.shape)
    known = [n for n in given if is_dynamic(n) or n != -1]
    sizes = list(given)
    if len(known) == len(given) - 1 and not is_empty(known):
        rest = count // math.prod(known)
        if isinstance(rest, Tracer):
            raise DynamicSizeError(f"cannot work out the -1 in reshaping {type_of(a)} to {given}")
        sizes = [n if is_dynamic(n) or n != -1 else rest for n in given]
    if any(not is_dynamic(n) and n < 0 for n in sizes) or not may_agree(math.prod(sizes), count):
        raise ShapeError(f"cannot reshape an array of shape {a.shape} to {given}")
    return layout.reshape(a, tuple(sizes))


def ravel(a: ArrayLike, order: str = "C") -> Array:
    """The elements as a vector."""
    return reshape(a, -1, order)


def swapaxes(a: ArrayLike, axis1: int, axis2: int) -> Array:
    """Exchanges two axes."""
    order = list(range(ndim(a)))
    first, second = as_axis(axis1, len(order)), as_axis(axis2, len(order))
    order[first], order[second] = second, first
    return transpose(a, order)


def matrix_transpose(x: ArrayLike, /) -> Array:
    """Exchanges the last two axes."""
    return swapaxes(x, -1, -2)


def expand_dims(a: ArrayLike, axis: int | Sequence[int]) -> Array:
    """Adds axes of size 1, at these places in the result."""
    a = to_operand(a)
    rank = a.ndim + len(as_sizes(axis))
    added, sizes = as_axes(axis, rank), iter(a.shape)
    return layout.reshape(a, tuple(1 if i in added else next(sizes) for i in range(rank)))


def squeeze(a: ArrayLike, axis: Axis = None) -> Array:
    """Removes axes of size 1, by default all of them."""
    a = to_operand(a)
    axes = [i for i, n in enumerate(a.shape) if n == 1] if axis is None else as_axes(axis, a.ndim)
    if not all(is_one(a.shape[i]) for i in axes):
        raise ShapeError(f"cannot squeeze axis {axis} of shape {a.shape}: its size is not 1")
    return layout.reshape(a, tuple(n for i, n in enumerate(a.shape) if i not in axes))


def _at_least(rank: int, arrays: Sequence[ArrayLike]) -> Any:
    results = [expand_dims(x, range(max(rank - ndim(x), 0))) for x in arrays]
    return results[0] if len(results) == 1 else results


def atleast_1d(*arys: ArrayLike) -> Any:
    """Makes vectors of scalars."""
    return _at_least(1, arys)


def atleast_2d(*arys: ArrayLike) -> Any:
    """Makes matrices of scalars and vectors."""
    return _at_least(2, arys)


def broadcast_shapes(*shapes: Any) -> Shape:
    """The shape that all of these broadcast to."""
    return elementwise.broadcast_shapes("broadcast_shapes", *map(as_shape, shapes))


def broadcast_arrays(*args: ArrayLike) -> list[Array]:
    """Broadcasts arrays to their common shape."""
    common = elementwise.broadcast_shapes("broadcast_arrays", *map(shape, args))
    return [broadcast_to(x, common) for x in args]


def flip(m: ArrayLike, axis: Axis = None) -> Array:
    """Reverses axes, by default all of them."""
    m = to_operand(m)
    axes = as_axes(axis, m.ndim)
    if isinstance(m, Tracer):
        return layout.flip(m, axes)
    steps = (slice(None, None, -1 if i in axes else 1) for i in range(m.ndim))
    return wrap(m[(*steps, ...)], type_of(m).weak)
