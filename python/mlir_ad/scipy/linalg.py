"""Triangular systems, as in `jax.scipy.linalg`."""

from mlir_ad import numpy as xp
from mlir_ad._core.array import Array, ArrayLike
from mlir_ad._ir.sizes import Shape, is_one, may_agree
from mlir_ad.numpy.linalg import _matrices, _solve

__all__ = ["cho_factor", "cho_solve", "cholesky", "solve_triangular"]


def _holds_vectors(right: Shape, matrices: Shape) -> bool:
    """Whether the right side reads as a vector for each matrix. Otherwise it holds matrices."""
    if len(right) != len(matrices) - 1 or not may_agree(right[-1], matrices[-1]):
        return False
    pairs = zip(right[:-1], matrices[:-2], strict=True)
    return all(is_one(m) or is_one(n) or may_agree(m, n) for m, n in pairs)


def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
) -> Array:
    """Solves `a @ x = b`, or with `trans` `a.T @ x = b`. Only one triangle of `a` is read."""
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', but got {trans!r}")
    a = _matrices("solve_triangular", a)
    if unit_diagonal:
        a = xp.where(xp.eye(a.shape[-1], dtype=bool), 1, a)
    if trans not in (0, "N"):
        a, lower = a.mT, not lower
    if _holds_vectors(xp.shape(b), a.shape):
        return _solve("solve_triangular", a, xp.expand_dims(b, -1), bool(lower))[..., 0]
    return _solve("solve_triangular", a, b, bool(lower))


def cholesky(a: ArrayLike, lower: bool = False) -> Array:
    """The Cholesky factor, by default the upper one. Only that triangle of `a` is read."""
    return xp.linalg.cholesky(a, upper=not lower, symmetrize_input=False)


def cho_factor(a: ArrayLike, lower: bool = False) -> tuple[Array, bool]:
    """The first argument of `cho_solve`."""
    return cholesky(a, lower), lower


def cho_solve(c_and_lower: tuple[ArrayLike, bool], b: ArrayLike) -> Array:
    """Solves `a @ x = b`, given a Cholesky factor of `a` and whether it is the lower one."""
    factor, lower = c_and_lower
    halfway = solve_triangular(factor, b, int(not lower), lower)
    return solve_triangular(factor, halfway, int(lower), lower)
