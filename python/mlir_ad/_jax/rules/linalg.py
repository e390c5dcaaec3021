"""Factorizations, solvers and Fourier transforms.

A factorization takes JAX's derivative. That reads all of a matrix's tangent where the value reads
one triangle, and it decides the phases of complex vectors.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from mlir_ad._ir.sizes import is_empty
from mlir_ad._jax import releases
from mlir_ad._jax.rules.callbacks import run_in_xla
from mlir_ad._jax.table import Site, rule
from mlir_ad._jax.values import UnsupportedError
from mlir_ad._numpy.elementwise import conjugate
from mlir_ad._primitives import fourier, layout, linalg
from mlir_ad._primitives.axes import moveaxis
from mlir_ad._primitives.elementwise import convert, map_elements


def _swapped(a: Any) -> Any:
    return moveaxis(a, -1, -2)


def _require_routine(x: Any) -> None:
    if x.dtype.itemsize < 4:
        raise UnsupportedError(f"like JAX on a CPU, it takes no arrays of dtype {x.dtype}")


def _factorize(site: Site, a: Any, routine: Any) -> Any:
    _require_routine(a)
    return run_in_xla(site, a) if is_empty(a.shape) else routine(a)


def _require_all(subset_by_index: Any, a: Any) -> None:
    if subset_by_index not in (None, (0, min(a.shape[-2:]))):
        raise UnsupportedError("like JAX on a CPU, it takes no subset_by_index")


@rule("cholesky", derived_by_jax=True)
def _cholesky(site: Site, a: Any) -> Any:
    return _factorize(site, a, linalg.cholesky)


@rule("lu", derived_by_jax=True)
def _lu(site: Site, a: Any) -> Any:
    return _factorize(site, a, linalg.lu)


@rule("qr", implied="use_magma", derived_by_jax=True)
def _qr(site: Site, a: Any, *, pivoting: bool, full_matrices: bool) -> Any:
    if pivoting:
        return site.translator.expand(site, releases.expansion(site.equation), [a])
    return _factorize(site, a, lambda a: linalg.qr(a, full_matrices))


@rule("eigh", implied="sort_eigenvalues", derived_by_jax=True)
def _eigh(site: Site, a: Any, *, lower: bool, subset_by_index: Any) -> Any:
    _require_all(subset_by_index, a)
    return _factorize(site, a, lambda a: linalg.eigh(a if lower else conjugate(_swapped(a)))[::-1])


@rule("svd", derived_by_jax=True)
def _svd(site: Site, a: Any, *, full_matrices: bool, compute_uv: bool, subset_by_index: Any) -> Any:
    def routine(a: Any) -> list[Any]:
        u, values, vh = linalg.svd(a, full_matrices and compute_uv)
        return [values, u, vh] if compute_uv else [values]

    _require_all(subset_by_index, a)
    return _factorize(site, a, routine)


@rule("triangular_solve")
def _triangular_solve(
    site: Site,
    a: Any,
    b: Any,
    *,
    left_side: bool,
    lower: bool,
    transpose_a: bool,
    conjugate_a: bool,
    unit_diagonal: bool,
) -> Any:
    if is_empty(b.shape):
        return b
    dtype = np.promote_types(np.float32 if b.dtype.itemsize < 4 else b.dtype, np.float32)
    a, b = convert(conjugate(a) if conjugate_a else a, dtype), convert(b, dtype)
    options = bool(lower), bool(transpose_a) == bool(left_side), bool(unit_diagonal)
    x = linalg.triangular_solve(a, b if left_side else _swapped(b), *options)
    return convert(x if left_side else _swapped(x), site.result.dtype)


def _perturbs(equation: Any) -> bool:
    return bool(equation.params["perturb_singular"])


@rule("tridiagonal_solve", implied="perturb_singular", derived_by_jax=_perturbs)
def _tridiagonal_solve(site: Site, *operands: Any) -> Any:
    _require_routine(operands[0])
    if _perturbs(site.equation):
        return run_in_xla(site, *operands)
    return operands[-1] if is_empty(site.result.shape) else linalg.tridiagonal_solve(*operands)


@rule("fft")
def _fft(site: Site, x: Any, *, fft_type: Any, fft_lengths: Sequence[int]) -> Any:
    axes = len(fft_lengths)
    if is_empty(x.shape) or is_empty(site.result.shape):
        return layout.zeros(site.result)
    if not axes:
        return convert(x, site.result.dtype)
    if fft_type.name in ("FFT", "RFFT"):
        return fourier.fft(x, axes)
    is_real = fft_type.name == "IRFFT"
    total = fourier.irfft(x, axes, int(fft_lengths[-1])) if is_real else fourier.fft(x, axes, True)
    scale = np.array(1 / math.prod(fft_lengths), total.dtype)
    return map_elements("ifft", operator.mul, total, scale)
