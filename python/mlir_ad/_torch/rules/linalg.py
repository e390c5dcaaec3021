"""Fourier transforms, solves, inverses, determinants and Cholesky factors."""

from typing import Any

from mlir_ad import numpy as xp
from mlir_ad._torch.derivatives import with_value
from mlir_ad._torch.rules.common import require
from mlir_ad._torch.table import Site, rule
from mlir_ad.numpy import fft
from mlir_ad.scipy import linalg


def _norm(normalization: int, is_forward: bool) -> str:
    """ATen's number says whether to divide by 1, by the root of the length, or by the length."""
    return ["backward", "ortho", "forward"][normalization if is_forward else 2 - normalization]


@rule("_fft_c2c", linear_in="x")
def _complex_fft(site: Site, x: Any, dim: list[int], normalization: int, forward: bool) -> Any:
    return (fft.fftn if forward else fft.ifftn)(x, None, dim, _norm(normalization, forward))


@rule("_fft_r2c", linear_in="x")
def _real_fft(site: Site, x: Any, dim: list[int], normalization: int, onesided: bool) -> Any:
    return (fft.rfftn if onesided else fft.fftn)(x, None, dim, _norm(normalization, True))


@rule("_fft_c2r", linear_in="x")
def _inverse_real_fft(
    site: Site, x: Any, dim: list[int], normalization: int, last_dim_size: int
) -> Any:
    sizes = [site.result.shape[axis] for axis in dim]
    return fft.irfftn(x, sizes, dim, _norm(normalization, False))


@rule("linalg_solve_triangular")
def _solve_triangular(
    site: Site, x: Any, B: Any, upper: bool, left: bool, unitriangular: bool
) -> Any:
    right = B if left else xp.swapaxes(B, -1, -2)
    batch = site.result.shape[:-2]
    x, right = (xp.broadcast_to(a, (*batch, *a.shape[-2:])) for a in (x, right))
    solved = linalg.solve_triangular(
        x, right, trans=int(not left), lower=not upper, unit_diagonal=unitriangular
    )
    return solved if left else xp.swapaxes(solved, -1, -2)


def _failures(site: Site, result: Any, matrices: Any, check_errors: bool) -> Any:
    """ATen's `info`, with 1 for each matrix that failed. Our routines give NaN there."""
    has_failed = ~xp.all(xp.isfinite(result), (-2, -1)) & xp.all(xp.isfinite(matrices), (-2, -1))
    if check_errors:
        _check_errors(site, has_failed, site.step.name, True)
    return has_failed


@rule("_linalg_check_errors")
def _check_errors(site: Site, info: Any, api_name: str, is_matrix: bool) -> list[Any]:
    require(site, info == 0, f"{api_name}: a matrix is singular or not positive definite")
    return []


@rule("linalg_inv_ex")
def _inverse(site: Site, A: Any, check_errors: bool) -> list[Any]:
    inverse = xp.linalg.inv(A)
    return [inverse, _failures(site, inverse, A, check_errors)]


@rule("_linalg_solve_ex")
def _solve(site: Site, A: Any, B: Any, left: bool, check_errors: bool) -> list[Any]:
    holds_vectors = len(site.result.shape) < max(A.ndim, B.ndim)
    if not left or (not holds_vectors and A.shape[:-2] != site.result.shape[:-2]):
        raise NotImplementedError("it solves from the right, or broadcasts its matrix")
    solution = xp.linalg.solve(A, B[..., None] if holds_vectors else B)
    info = _failures(site, solution, A, check_errors)
    return [solution[..., 0] if holds_vectors else solution, None, None, info]


@rule("linalg_cholesky_ex")
def _cholesky(site: Site, x: Any, upper: bool, check_errors: bool) -> list[Any]:
    """The value reads one triangle, but the gradient is symmetric."""
    if x.dtype.kind == "c":
        raise NotImplementedError("it is complex")
    symmetric = with_value((x + xp.swapaxes(x, -1, -2)) / 2, x)
    factor = xp.linalg.cholesky(symmetric, upper=upper, symmetrize_input=False)
    return [factor, _failures(site, factor, x, check_errors)]


@rule("_linalg_det")
def _determinant(site: Site, A: Any) -> list[Any]:
    return [xp.linalg.det(A), None, None]


@rule("_linalg_slogdet")
def _log_determinant(site: Site, A: Any) -> list[Any]:
    return [*xp.linalg.slogdet(A), None, None]
