"""Fourier transforms and triangular solves."""

from typing import Any

from mlir_ad import numpy as xp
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
