"""Solves that neither NumPy nor SciPy names, as in `jax.lax.linalg`."""

from mlir_ad._core.array import Array, ArrayLike
from mlir_ad._ir.sizes import shapes_may_agree
from mlir_ad._ir.types import FLOAT32, FLOAT64, real_dtype
from mlir_ad._primitives import linalg
from mlir_ad._primitives.arguments import promote_inexact
from mlir_ad._primitives.elementwise import ShapeError

__all__ = ["tridiagonal_solve"]


def tridiagonal_solve(dl: ArrayLike, d: ArrayLike, du: ArrayLike, b: ArrayLike) -> Array:
    """Solves `a @ x = b` for matrices `b`, where row `i` of `a` has `dl[i]`, `d[i]` and `du[i]`."""
    *diagonals, b = promote_inexact(dl, d, du, b)
    if real_dtype(b.dtype) not in (FLOAT32, FLOAT64):
        raise TypeError(f"tridiagonal_solve takes float32, float64 or complex, but got {b.dtype}")
    if b.ndim < 2 or not all(shapes_may_agree(x.shape, b.shape[:-1]) for x in diagonals):
        raise ShapeError(
            f"tridiagonal_solve got diagonals of shapes {[x.shape for x in diagonals]} for right "
            f"sides of shape {b.shape}"
        )
    below, diagonal, above = diagonals
    return linalg.tridiagonal_solve(below, diagonal, above, b)
