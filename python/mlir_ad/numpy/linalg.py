"""Linear algebra, as in `jax.numpy.linalg`. Leading axes hold stacks of matrices."""

import functools
import math
import operator
from typing import Any, NamedTuple

from mlir_ad._core.array import Array, ArrayLike, type_of
from mlir_ad._derived import factorizations
from mlir_ad._ir import formulas
from mlir_ad._ir.sizes import is_at_least, may_agree
from mlir_ad._ir.types import FLOAT32, FLOAT64, real_dtype
from mlir_ad._numpy import elementwise as ops, reductions
from mlir_ad._numpy.contraction import cross, matmul, outer, tensordot, vecdot
from mlir_ad._numpy.creation import asarray, eye, tril, triu
from mlir_ad._numpy.shaping import expand_dims, matrix_transpose
from mlir_ad._primitives import lapack, reduction
from mlir_ad._primitives.arguments import Axis, as_axes, at_least_float32, promote_inexact
from mlir_ad._primitives.axes import broadcast_to, moveaxis
from mlir_ad._primitives.composite import composite
from mlir_ad._primitives.elementwise import (
    ShapeError,
    broadcast_shapes,
    convert,
    map_all,
)
from mlir_ad._transforms.linearization import stop_gradient

__all__ = [
    "cholesky",
    "cross",
    "det",
    "eigh",
    "eigvalsh",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_transpose",
    "norm",
    "outer",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "vecdot",
    "vector_norm",
]


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    Q: Array
    R: Array


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


def _matrices(name: str, a: ArrayLike, is_square: bool = True) -> Any:
    (a,) = promote_inexact(a)
    if a.dtype not in (FLOAT32, FLOAT64):
        raise TypeError(f"{name} takes float32 or float64, but got {type_of(a)}")
    if a.ndim < 2 or (is_square and not may_agree(*a.shape[-2:])):
        raise ShapeError(f"{name} needs {'square ' * is_square}matrices, but got shape {a.shape}")
    return convert(a, a.dtype)


def _solve(name: str, a: ArrayLike, b: ArrayLike, lower: bool | None) -> Array:
    a, b = promote_inexact(a, b)
    a, b = _matrices(name, a), convert(b, b.dtype)
    columns = b[:, None] if b.ndim == 1 else b
    if not b.ndim or not may_agree(columns.shape[-2], a.shape[-1]):
        raise ShapeError(
            f"{name} got a right side of shape {b.shape} for matrices of shape {a.shape}"
        )
    batch = broadcast_shapes(name, a.shape[:-2], columns.shape[:-2])
    a, columns = (broadcast_to(x, batch + x.shape[-2:]) for x in (a, columns))
    x = factorizations.solve(a, columns, lower)
    return x[..., 0] if b.ndim == 1 else x


def solve(a: ArrayLike, b: ArrayLike) -> Array:
    """Solves `a @ x = b`, where `b` is one vector or holds matrices. A singular `a` gives NaN."""
    return _solve("solve", a, b, None)


def inv(a: ArrayLike) -> Array:
    """The inverse."""
    return factorizations.inverse(_matrices("inv", a))


def det(a: ArrayLike) -> Array:
    """The determinant. Its gradient is right for singular matrices too."""
    a = _matrices("det", a)
    if a.shape[-1] == 2:
        return asarray(a[..., 0, 0] * a[..., 1, 1] - a[..., 0, 1] * a[..., 1, 0])
    if a.shape[-1] == 3:
        return vecdot(a[..., 0, :], cross(a[..., 1, :], a[..., 2, :]))
    return factorizations.det(a)


def slogdet(a: ArrayLike) -> SlogdetResult:
    """The sign of the determinant, and the logarithm of its magnitude."""
    return SlogdetResult(*factorizations.slogdet(_matrices("slogdet", a)))


def _symmetric(a: Any, is_averaged: bool, is_upper: bool) -> Any:
    if is_averaged:
        return (a + a.mT) / 2
    return triu(a) + triu(a, 1).mT if is_upper else tril(a) + tril(a, -1).mT


def cholesky(a: ArrayLike, *, upper: bool = False, symmetrize_input: bool = True) -> Array:
    """The lower triangular `L` with `L @ L.T == a`. It is NaN unless `a` is positive definite."""
    low = factorizations.cholesky(_symmetric(_matrices("cholesky", a), symmetrize_input, upper))
    return low.mT if upper else low


def eigh(a: ArrayLike, UPLO: str | None = None, symmetrize_input: bool = True) -> EighResult:
    """The eigenvalues of a symmetric matrix in rising order, and its eigenvectors as columns."""
    if UPLO not in (None, "L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', but got {UPLO!r}")
    return EighResult(
        *factorizations.eigh(_symmetric(_matrices("eigh", a), symmetrize_input, UPLO == "U"))
    )


def eigvalsh(a: ArrayLike, UPLO: str | None = "L", *, symmetrize_input: bool = True) -> Array:
    """The eigenvalues of a symmetric matrix, in rising order."""
    return eigh(a, UPLO, symmetrize_input).eigenvalues


def svd(a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """`U`, `S` and `Vh` with `(U * S) @ Vh == a`. Only the thin form has a derivative."""
    a = _matrices("svd", a, is_square=False)
    if compute_uv and full_matrices and a.shape[-2] != a.shape[-1]:
        return SVDResult(*lapack.svd(a, full_matrices=True))
    result = SVDResult(*factorizations.thin_svd(a))
    return result if compute_uv else result.S


def svdvals(x: ArrayLike, /) -> Array:
    """The singular values, in falling order."""
    return svd(x, compute_uv=False)


def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    """An orthogonal `Q` and a triangular `R`. The mode is "reduced", "complete" or "r"."""
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"mode must be 'reduced', 'complete' or 'r', but got {mode!r}")
    a = _matrices("qr", a, is_square=False)
    if mode == "complete" and a.shape[-2] > a.shape[-1]:
        return QRResult(*lapack.qr(a, mode))
    result = QRResult(*factorizations.thin_qr(a))
    return result.R if mode == "r" else result


def matrix_power(a: ArrayLike, n: int) -> Array:
    """The product of `n` copies of a matrix, or of its inverse."""
    a, n = asarray(a), operator.index(n)
    if a.ndim < 2 or a.shape[-2] != a.shape[-1]:
        raise ShapeError(f"matrix_power needs square matrices, but got shape {a.shape}")
    if n < 0:
        return matrix_power(inv(a), -n)
    if n < 2:
        return a if n else broadcast_to(eye(a.shape[-1], dtype=a.dtype), a.shape)
    root = matrix_power(a, n // 2)
    return functools.reduce(matmul, [root, root, *[a] * (n % 2)])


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
