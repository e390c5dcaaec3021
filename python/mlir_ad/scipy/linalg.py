"""Solves and their factorizations, as in `jax.scipy.linalg`."""

from collections.abc import Callable
from typing import Any

from mlir_ad import numpy as xp
from mlir_ad._core.array import Array, ArrayLike
from mlir_ad._derived import factorizations
from mlir_ad._derived.factorizations import as_matrices, as_system, solve_stacks
from mlir_ad._ir.sizes import Shape, is_one, may_agree, shapes_may_agree
from mlir_ad._primitives import linalg
from mlir_ad._primitives.elementwise import ShapeError

__all__ = [
    "cho_factor",
    "cho_solve",
    "cholesky",
    "lu_factor",
    "lu_solve",
    "solve",
    "solve_triangular",
]


def _holds_vectors(right: Shape, matrices: Shape) -> bool:
    """Whether the right side reads as a vector for each matrix. Otherwise it holds matrices."""
    if len(right) != len(matrices) - 1 or not may_agree(right[-1], matrices[-1]):
        return False
    pairs = zip(right[:-1], matrices[:-2], strict=True)
    return all(is_one(m) or is_one(n) or may_agree(m, n) for m, n in pairs)


def _solve(
    name: str, a: ArrayLike, b: ArrayLike, trans: int | str, run: Callable[[Any, Any, bool], Any]
) -> Array:
    """`run(a, b, transposed)` takes matrices as right sides, and no conjugate."""
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', but got {trans!r}")
    holds_vectors = _holds_vectors(xp.shape(b), as_matrices(name, a).shape)
    a, b = as_system(name, a, xp.expand_dims(b, -1) if holds_vectors else b)
    x = run(xp.conj(a) if trans in (2, "C") else a, b, trans not in (0, "N"))
    return x[..., 0] if holds_vectors else x


def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
) -> Array:
    """Solves `a @ x = b`, or with `trans` `a.T @ x = b`. Only one triangle of `a` is read."""

    def run(a: Any, b: Any, transposed: bool) -> Any:
        options = bool(lower), transposed, bool(unit_diagonal)
        return solve_stacks(
            "solve_triangular", lambda b, a: linalg.triangular_solve(a, b, *options), b, [a]
        )

    return _solve("solve_triangular", a, b, trans, run)


def cholesky(a: ArrayLike, lower: bool = False) -> Array:
    """The Cholesky factor, by default the upper one. Only that triangle of `a` is read."""
    return xp.linalg.cholesky(a, upper=not lower, symmetrize_input=False)


def cho_factor(a: ArrayLike, lower: bool = False) -> tuple[Array, bool]:
    """The first argument of `cho_solve`."""
    return cholesky(a, lower), lower


def cho_solve(c_and_lower: tuple[ArrayLike, bool], b: ArrayLike) -> Array:
    """Solves `a @ x = b`, given a Cholesky factor of `a` and whether it is the lower one."""
    factor, lower = c_and_lower
    halfway = solve_triangular(factor, b, 0 if lower else 2, lower)
    return solve_triangular(factor, halfway, 2 if lower else 0, lower)


def lu_factor(a: ArrayLike) -> tuple[Array, Array]:
    """The first argument of `lu_solve`: L and U in one matrix, and the pivots of the rows."""
    factors, pivots, _ = linalg.lu(as_matrices("lu_factor", a, is_square=False))
    return factors, pivots


def lu_solve(lu_and_piv: tuple[ArrayLike, ArrayLike], b: ArrayLike, trans: int = 0) -> Array:
    """Solves `a @ x = b`, or with `trans` `a.T @ x = b`, given `lu_factor(a)`."""
    factors, pivots = map(xp.asarray, lu_and_piv)
    if not shapes_may_agree(pivots.shape, factors.shape[:-1]):
        raise ShapeError(f"lu_solve got pivots of shape {pivots.shape} for factors {factors.shape}")
    rows = factorizations.permutation_of(pivots)[..., None]

    def run(factors: Any, b: Any, transposed: bool) -> Any:
        def substitute(x: Any, factors: Any, rows: Any) -> Any:
            x = x if transposed else xp.take_along_axis(x, rows, -2, mode="clip")
            for lower in (not transposed, transposed):
                x = linalg.triangular_solve(factors, x, lower, transposed, unit_diagonal=lower)
            return xp.take_along_axis(x, xp.argsort(rows, -2), -2, mode="clip") if transposed else x

        return solve_stacks("lu_solve", substitute, b, [factors, rows])

    return _solve("lu_solve", factors, b, trans, run)


def solve(a: ArrayLike, b: ArrayLike, lower: bool = False, *, assume_a: str = "gen") -> Array:
    """Solves `a @ x = b`. Of a "sym", "her" or "pos" matrix, only one triangle is read."""
    if assume_a not in ("gen", "sym", "her", "pos"):
        raise ValueError(f"assume_a must be 'gen', 'sym', 'her' or 'pos', but got {assume_a!r}")
    a = as_matrices("solve", a)
    if assume_a == "pos":
        return cho_solve(cho_factor(a, lower), b)
    if assume_a != "gen":
        mirrored = a.mT if assume_a == "sym" else xp.conj(a.mT)
        is_read = xp.tril(xp.ones(a.shape[-2:], bool))
        a = xp.where(is_read if lower else is_read.T, a, mirrored)
    return _solve("solve", a, b, 0, factorizations.solve)
