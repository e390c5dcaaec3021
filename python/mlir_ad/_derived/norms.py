"""The norms of `numpy.linalg`."""

import functools
import math
from typing import Any

from mlir_ad._core.array import Array, ArrayLike
from mlir_ad._derived.factorizations import as_matrices
from mlir_ad._ir import formulas
from mlir_ad._ir.sizes import is_at_least
from mlir_ad._ir.types import real_dtype
from mlir_ad._numpy import elementwise as ops, reductions
from mlir_ad._numpy.creation import asarray
from mlir_ad._numpy.shaping import expand_dims
from mlir_ad._primitives import linalg, reduction
from mlir_ad._primitives.arguments import Axis, as_axes, at_least_float32, promote_inexact
from mlir_ad._primitives.axes import moveaxis
from mlir_ad._primitives.composite import composite
from mlir_ad._primitives.elementwise import convert, map_all
from mlir_ad._transforms.linearization import stop_gradient


def svdvals(x: ArrayLike, /) -> Array:
    """The singular values, in falling order."""
    return linalg.svd(as_matrices("svd", x, is_square=False), full_matrices=False)[1]


def vector_norm(
    x: ArrayLike, /, *, axis: Axis = None, keepdims: bool = False, ord: float = 2
) -> Array:
    """The norm of order `ord` over axes. Its gradient at the origin is 0."""
    (x,) = promote_inexact(x)
    if isinstance(ord, str):
        raise ValueError(f"a vector has no norm of order {ord!r}")
    axes, dtype = as_axes(axis, x.ndim), real_dtype(x.dtype)
    if ord == 2:
        (result,) = composite("norm", _euclidean_norm, [x], axes)
    elif ord in (0, 1):
        result = reductions.sum(ops.absolute(x) if ord else ops.not_equal(x, 0), axes)
    elif ord == math.inf:
        result = _largest(ops.absolute(x), axes)
    elif ord == -math.inf:
        result = reductions.min(ops.absolute(x), axes)
    else:
        result = _power_norm(ops.absolute(at_least_float32(x)), axes, ord)
    result = convert(result, dtype)
    return expand_dims(result, axes) if keepdims else result


def _largest(magnitudes: Any, axes: tuple[int, ...]) -> Any:
    """0 for an empty vector. Any other must not share its derivative with that 0."""
    may_be_empty = not all(is_at_least(magnitudes.shape[axis], 1) for axis in axes)
    if not may_be_empty:
        return reductions.max(magnitudes, axes)
    largest = reductions.max(magnitudes, axes, initial=-math.inf)
    return ops.where(ops.isneginf(largest), 0, largest)


def _euclidean_norm(x: Any, axes: tuple[int, ...]) -> Any:
    """Scaling by a power of 2 keeps the squares in range, and changes no bit otherwise."""
    x = at_least_float32(x)
    parts = [ops.real(x), ops.imag(x)] if x.dtype.kind == "c" else [x]
    sizes = functools.reduce(ops.add, (ops.absolute(stop_gradient(part)) for part in parts))
    unit, scale = map_all("norm", formulas.nearest_powers_of_two, [reductions.sum(sizes, axes)])
    scaled = (ops.multiply(part, expand_dims(scale, axes)) for part in parts)
    squares = functools.reduce(ops.add, map(ops.square, scaled))
    return ops.multiply(ops.sqrt(reductions.sum(squares, axes)), unit)


def _power_norm(magnitudes: Any, axes: tuple[int, ...], order: float) -> Any:
    """The powers are taken relative to the element that counts most."""
    scale = reduction.reduce("max" if order > 0 else "min", stop_gradient(magnitudes), axes)
    scale = ops.where(ops.isfinite(scale) & (scale > 0), scale, 1)
    powers = ops.power(ops.divide(magnitudes, expand_dims(scale, axes)), order)
    return ops.power(reductions.sum(powers, axes), 1 / order) * scale


def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: float | str = "fro") -> Array:
    """A norm of the last two axes: "fro", "nuc", or of order 1, 2 or inf, or their negatives."""
    (x,) = promote_inexact(x)
    if ord == "fro":
        result = vector_norm(x, axis=(-2, -1))
    elif ord == "nuc":
        result = reductions.sum(svdvals(x), -1)
    elif isinstance(ord, str) or abs(ord) not in (1, 2, math.inf):
        raise ValueError(f"a matrix has no norm of order {ord!r}")
    else:
        sums = (
            svdvals(x)
            if abs(ord) == 2
            else reductions.sum(ops.absolute(x), -2 if abs(ord) == 1 else -1)
        )
        result = (reductions.max if ord > 0 else reductions.min)(sums, -1)
    return expand_dims(result, (-2, -1)) if keepdims else result


def norm(x: ArrayLike, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Array:
    """`vector_norm` over one axis, or `matrix_norm` over two. By default, the Euclidean norm."""
    x = asarray(x)
    axes = as_axes(axis, x.ndim)
    if ord is None or len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError(f"a norm of order {ord!r} needs one or two axes, but got {len(axes)}")
    result = matrix_norm(moveaxis(x, axes, (-2, -1)), ord=ord)
    return expand_dims(result, axes) if keepdims else result
