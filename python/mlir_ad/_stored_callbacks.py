"""The callbacks that the stored IR of older pickles makes, for factorizations and sorts."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def _run_each(
    routine: Callable[..., Any], shapes: Sequence[tuple[int, ...]], options: Any, arrays: list[Any]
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


def _qr(a: np.ndarray, mode: Any) -> Any:
    return np.linalg.qr(a, mode)


def _order_on_host(arrays: list[Any]) -> list[Any]:
    return [np.argsort(arrays[0], kind="stable")]
