"""Matrix factorizations, by the LAPACK of NumPy and SciPy. None of these has a derivative.

Each takes a stack of matrices. Where a factorization does not exist, its result is NaN.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlir_ad._ir.sizes import Shape
from mlir_ad._ir.types import ArrayType
from mlir_ad._primitives.host import call_host


def _run_each(
    routine: Callable[..., Any], shapes: Sequence[Shape], options: Any, arrays: list[Any]
) -> list[Any]:
    batch = arrays[0].shape[:-2]
    results = [np.full(batch + shape, math.nan, arrays[0].dtype) for shape in shapes]
    with np.errstate(all="ignore"):
        for index in np.ndindex(batch):
            try:
                values = routine(*(np.asarray(x)[index] for x in arrays), *options)
            except np.linalg.LinAlgError:
                continue
            for result, value in zip(results, values if len(shapes) > 1 else [values], strict=True):
                result[index] = value
    return results


def _call(
    routine: Callable[..., Any], operands: Sequence[Any], shapes: Sequence[Shape], *options: Any
) -> Any:
    batch, dtype = operands[0].shape[:-2], operands[0].dtype
    run = functools.partial(_run_each, routine, shapes, options)
    types = [ArrayType(batch + shape, dtype) for shape in shapes]
    results = call_host(routine.__name__.strip("_"), repr(options), run, operands, types)
    return results[0] if len(results) == 1 else tuple(results)


def _finite(a: np.ndarray) -> np.ndarray:
    """LAPACK's iterative routines may not return from other matrices."""
    if not np.isfinite(a).all():
        raise np.linalg.LinAlgError
    return a


def _solve_triangular(a: np.ndarray, b: np.ndarray, lower: bool) -> np.ndarray:
    from scipy import linalg

    return linalg.solve_triangular(a, b, lower=lower, check_finite=False)


def _cofactors(a: np.ndarray) -> np.ndarray:
    determinant = np.linalg.det(a)
    if determinant:
        return determinant * np.linalg.inv(a).T
    u, s, vt = np.linalg.svd(_finite(a))
    others = np.where(np.eye(len(s), dtype=bool), 1, s).prod(1)
    return np.linalg.det(u) * np.linalg.det(vt) * (u * others) @ vt


def _eigh(a: np.ndarray) -> Any:
    return np.linalg.eigh(_finite(a))


def _svd(a: np.ndarray, full_matrices: bool) -> Any:
    return np.linalg.svd(_finite(a), full_matrices)


def solve(a: Any, b: Any) -> Any:
    return _call(np.linalg.solve, [a, b], [b.shape[-2:]])


def solve_triangular(a: Any, b: Any, lower: bool) -> Any:
    return _call(_solve_triangular, [a, b], [b.shape[-2:]], lower)


def cholesky(a: Any) -> Any:
    return _call(np.linalg.cholesky, [a], [a.shape[-2:]])


def det(a: Any) -> Any:
    return _call(np.linalg.det, [a], [()])


def slogdet(a: Any) -> Any:
    return _call(np.linalg.slogdet, [a], [(), ()])


def cofactors(a: Any) -> Any:
    """The gradient of the determinant, which singular matrices have too."""
    return _call(_cofactors, [a], [a.shape[-2:]])


def eigh(a: Any) -> Any:
    return _call(_eigh, [a], [a.shape[-1:], a.shape[-2:]])


def svd(a: Any, full_matrices: bool) -> Any:
    rows, columns = a.shape[-2:]
    rank = min(rows, columns)
    left, right = (rows, columns) if full_matrices else (rank, rank)
    return _call(_svd, [a], [(rows, left), (rank,), (right, columns)], full_matrices)


def qr(a: Any, mode: str) -> Any:
    rows, columns = a.shape[-2:]
    rank = rows if mode == "complete" else min(rows, columns)
    return _call(_qr, [a], [(rows, rank), (rank, columns)], mode)


def _qr(a: np.ndarray, mode: Any) -> Any:
    return np.linalg.qr(a, mode)
