"""Linear algebra, as in `jax.numpy.linalg`. Leading axes hold stacks of matrices."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mlir_ad._core.array import Array, ArrayLike
from mlir_ad._derived import factorizations
from mlir_ad._derived.factorizations import adjoint, as_matrices, as_system
from mlir_ad._derived.norms import matrix_norm, norm, svdvals, vector_norm
from mlir_ad._ir.sizes import is_empty, larger, may_agree, same_size
from mlir_ad._ir.types import real_dtype
from mlir_ad._numpy import elementwise as ops, reductions, taking
from mlir_ad._numpy.contraction import cross, einsum, matmul, outer, tensordot, vecdot
from mlir_ad._numpy.creation import asarray, eye
from mlir_ad._numpy.shaping import matrix_transpose, ravel, reshape
from mlir_ad._primitives import linalg
from mlir_ad._primitives.arguments import promote_inexact
from mlir_ad._primitives.axes import broadcast_to, moveaxis
from mlir_ad._primitives.elementwise import ShapeError
from mlir_ad._transforms.linearization import stop_gradient

__all__ = [
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eigh",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "multi_dot",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "tensorinv",
    "tensorsolve",
    "trace",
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


def solve(a: ArrayLike, b: ArrayLike) -> Array:
    """Solves `a @ x = b`, where `b` is one vector or holds matrices. A singular `a` gives NaN."""
    return factorizations.solve(*as_system("solve", a, b))


def inv(a: ArrayLike) -> Array:
    """The inverse."""
    return factorizations.inverse(as_matrices("inv", a))


def det(a: ArrayLike) -> Array:
    """The determinant. Its gradient is right for singular matrices too."""
    a = as_matrices("det", a)
    if same_size(a.shape[-1], 2):
        return asarray(a[..., 0, 0] * a[..., 1, 1] - a[..., 0, 1] * a[..., 1, 0])
    if same_size(a.shape[-1], 3):
        return reductions.sum(a[..., 0, :] * cross(a[..., 1, :], a[..., 2, :]), -1)
    return factorizations.det(a)


def slogdet(a: ArrayLike) -> SlogdetResult:
    """The sign of the determinant, and the logarithm of its magnitude."""
    return SlogdetResult(*factorizations.slogdet(as_matrices("slogdet", a)))


def _lower_triangle(a: Any, is_averaged: bool, is_upper: bool) -> Any:
    """A matrix whose lower triangle is that of the Hermitian one that `a` stands for."""
    if is_averaged:
        return (a + adjoint(a)) / 2
    return adjoint(a) if is_upper else a


def cholesky(a: ArrayLike, *, upper: bool = False, symmetrize_input: bool = True) -> Array:
    """The lower `L` with `L @ L.conj().T == a`, or NaN unless `a` is positive definite."""
    low = linalg.cholesky(_lower_triangle(as_matrices("cholesky", a), symmetrize_input, upper))
    return adjoint(low) if upper else low


def eigh(a: ArrayLike, UPLO: str | None = None, symmetrize_input: bool = True) -> EighResult:
    """The eigenvalues of a Hermitian matrix in rising order, and its eigenvectors as columns."""
    if UPLO not in (None, "L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', but got {UPLO!r}")
    a = _lower_triangle(as_matrices("eigh", a), symmetrize_input, UPLO == "U")
    return EighResult(*linalg.eigh(a))


def eigvalsh(a: ArrayLike, UPLO: str | None = "L", *, symmetrize_input: bool = True) -> Array:
    """The eigenvalues of a Hermitian matrix, in rising order."""
    return eigh(a, UPLO, symmetrize_input).eigenvalues


def svd(a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """`U`, `S` and `Vh` with `(U * S) @ Vh == a`. Only the thin form has a derivative."""
    if not compute_uv:
        return svdvals(a)
    return SVDResult(*linalg.svd(as_matrices("svd", a, is_square=False), full_matrices))


def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    """An orthogonal `Q` and a triangular `R`. The mode is "reduced", "complete" or "r"."""
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"mode must be 'reduced', 'complete' or 'r', but got {mode!r}")
    result = QRResult(*linalg.qr(as_matrices("qr", a, is_square=False), mode == "complete"))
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


def _tolerance(a: Any, given: ArrayLike, factor: int = 1) -> Any:
    dtype = real_dtype(a.dtype)
    default = asarray(larger(*a.shape[-2:]), dtype) * (factor * np.finfo(dtype).eps)
    return stop_gradient(default if given is None else asarray(given, dtype))


def pinv(a: ArrayLike, rtol: ArrayLike = None, hermitian: bool = False) -> Array:
    """The pseudoinverse. Singular values up to `rtol` times the largest count as 0."""
    a = as_matrices("pinv", a, is_square=hermitian)
    if is_empty(a.shape):
        return a.mT
    return factorizations.pinv(_lower_triangle(a, hermitian, False), _tolerance(a, rtol, 10))


def matrix_rank(M: ArrayLike, rtol: ArrayLike = None, *, tol: ArrayLike = None) -> Array:
    """How many singular values exceed `rtol` times the largest, or else the absolute `tol`."""
    M = asarray(M)
    if M.ndim < 2:
        return asarray(reductions.any(M != 0), int)
    M = as_matrices("matrix_rank", stop_gradient(M), is_square=False)
    s = svdvals(M)
    bound = _tolerance(M, rtol) * reductions.max(s, -1, initial=0) if tol is None else asarray(tol)
    return reductions.sum(s > bound[..., None], -1)


def lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> tuple[Array, ...]:
    """The least `x` that minimizes `|a @ x - b|`, its squared misfits, the rank and `svdvals`."""
    a, b = promote_inexact(a, b)
    if a.ndim != 2 or b.ndim not in (1, 2) or not may_agree(a.shape[0], b.shape[0]):
        raise ShapeError(f"lstsq needs a matrix and its right sides, but got {a.shape}, {b.shape}")
    a = as_matrices("lstsq", a, is_square=False)
    rtol = _tolerance(a, np.finfo(a.dtype).eps if rcond is not None and rcond < 0 else rcond)
    x = pinv(a, rtol) @ b
    misfit = b - a @ x
    squares = reductions.sum(ops.real(misfit * ops.conjugate(misfit)), 0)
    return x, ravel(squares), matrix_rank(a, rtol), svdvals(a)


def cond(x: ArrayLike, p: Any = None) -> Array:
    """The condition number in the norm of order `p`, by default 2. It is inf for a singular `x`."""
    x = as_matrices("cond", x, is_square=p not in (None, 2, -2))
    if p in (None, 2, -2):
        s = svdvals(x)
        result = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        result = matrix_norm(x, ord=p) * matrix_norm(inv(x), ord=p)
    is_singular = ops.isnan(result) & ~reductions.any(ops.isnan(x), (-2, -1))
    return ops.where(is_singular, math.inf, result)


def tensorinv(a: ArrayLike, ind: int = 2) -> Array:
    """The inverse of `a` as a matrix whose rows are its first `ind` axes."""
    a = asarray(a)
    rows, columns = a.shape[:ind], a.shape[ind:]
    return reshape(inv(reshape(a, (math.prod(rows), math.prod(columns)))), columns + rows)


def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Sequence[int] | None = None) -> Array:
    """The `x` with `tensordot(a, x, x.ndim) == b`, after `axes` of `a` have moved to the end."""
    a, b = asarray(a), asarray(b)
    a = moveaxis(a, axes, range(-len(axes), 0)) if axes else a
    rows, columns = a.shape[: b.ndim], a.shape[b.ndim :]
    if len(rows) != b.ndim or not all(map(may_agree, rows, b.shape)):
        raise ShapeError(f"tensorsolve needs a shape that starts with {b.shape}, not {a.shape}")
    return reshape(solve(reshape(a, (math.prod(rows), math.prod(columns))), ravel(b)), columns)


def multi_dot(arrays: Sequence[ArrayLike]) -> Array:
    """The product of matrices in the cheapest order. The first and the last may be vectors."""
    operands: list[Any] = []
    for i, x in enumerate(map(asarray, arrays)):
        if len(arrays) < 2 or not (x.ndim == 2 or (x.ndim == 1 and i in (0, len(arrays) - 1))):
            raise ShapeError(f"multi_dot needs two or more matrices, but got shape {x.shape}")
        operands += [x, [i, i + 1] if x.ndim == 2 else [max(i, 1)]]
    ends = [(0, operands[0]), (len(arrays), operands[-2])]
    return einsum(*operands, [label for label, x in ends if x.ndim == 2])


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Array:
    """A diagonal of the last two axes."""
    return taking.diagonal(x, offset, -2, -1)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: Any = None) -> Array:
    """The sum of a diagonal of the last two axes."""
    return reductions.sum(diagonal(x, offset=offset), -1, dtype)
