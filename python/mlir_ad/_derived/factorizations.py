"""What the factorizations give: solves that broadcast, determinants and the pseudoinverse."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlir_ad._core.array import ArrayLike, type_of
from mlir_ad._core.dispatch import innermost_trace
from mlir_ad._ir.sizes import is_one, may_agree
from mlir_ad._ir.types import FLOAT32, FLOAT64, real_dtype
from mlir_ad._lax.control import cond
from mlir_ad._numpy import elementwise as ops, reductions
from mlir_ad._numpy.creation import eye
from mlir_ad._numpy.shaping import reshape
from mlir_ad._numpy.taking import diagonal
from mlir_ad._primitives import linalg
from mlir_ad._primitives.arguments import promote_inexact
from mlir_ad._primitives.axes import broadcast_to, moveaxis, positions
from mlir_ad._primitives.elementwise import ShapeError, broadcast_shapes, convert
from mlir_ad._transforms.custom_rules import custom_jvp
from mlir_ad._transforms.jit import jit
from mlir_ad._transforms.linearization import stop_gradient
from mlir_ad._transforms.scan import scan


def as_matrices(name: str, a: ArrayLike, is_square: bool = True) -> Any:
    (a,) = promote_inexact(a)
    if real_dtype(a.dtype) not in (FLOAT32, FLOAT64):
        raise TypeError(f"{name} takes float32, float64 or complex numbers, but got {type_of(a)}")
    if a.ndim < 2 or (is_square and not may_agree(*a.shape[-2:])):
        raise ShapeError(f"{name} needs {'square ' * is_square}matrices, but got shape {a.shape}")
    return convert(a, a.dtype)


def adjoint(a: Any) -> Any:
    return ops.conjugate(a.mT)


def as_system(name: str, a: ArrayLike, b: ArrayLike) -> tuple[Any, Any]:
    """Square matrices and right sides of one dtype. `b` is one vector, or holds matrices."""
    a, b = promote_inexact(a, b)
    a, b = as_matrices(name, a), convert(b, b.dtype)
    if not b.ndim or not may_agree(b.shape[-min(b.ndim, 2)], a.shape[-1]):
        raise ShapeError(
            f"{name} got a right side of shape {b.shape} for matrices of shape {a.shape}"
        )
    return a, b


def solve_stacks(name: str, solve: Callable[..., Any], b: Any, operands: Sequence[Any]) -> Any:
    """`solve(b, *operands)`, broadcast against the stack of matrices that is the first operand."""
    if b.ndim == 1:
        return solve_stacks(name, solve, b[:, None], operands)[..., 0]
    own = operands[0].shape[:-2]
    batch, (n, count) = broadcast_shapes(name, own, b.shape[:-2]), b.shape[-2:]
    b = broadcast_to(b, (*batch, n, count))
    if not batch or not all(map(is_one, own)):
        return solve(b, *(broadcast_to(x, batch + x.shape[len(own) :]) for x in operands))
    # All right sides share one matrix, and become its columns.
    columns = reshape(moveaxis(b, -2, 0), (n, math.prod(batch) * count))
    x = solve(columns, *(reshape(x, x.shape[len(own) :]) for x in operands))
    return moveaxis(reshape(x, (n, *batch, count)), 0, -2)


def solve(a: Any, b: Any, transposed: bool = False) -> Any:
    factors, _, rows = linalg.lu(stop_gradient(a))
    return solve_stacks(
        "solve", lambda b, a, lu, p: linalg.solve(a, b, lu, p, transposed), b, [a, factors, rows]
    )


def inverse(a: Any) -> Any:
    return solve(a, eye(a.shape[-1], dtype=a.dtype))


def permutation_of(pivots: Any) -> Any:
    """Where each row comes from, after row `i` was exchanged with row `pivots[i]` for each `i`."""

    def undo(rows: Any, step: tuple[Any, Any]) -> tuple[Any, None]:
        own, other = step[0], step[1][..., None]
        return ops.where(rows == own, other, ops.where(rows == other, own, rows)), None

    rows = positions(pivots.shape, pivots.ndim - 1)
    steps = positions(pivots.shape[-1]), moveaxis(convert(pivots, rows.dtype), -1, 0)
    return scan(undo, rows, steps, reverse=True)[0]


def _with_rule(
    routine: Callable[..., Any], rule: Callable[[Any, Any, Any], Any]
) -> Callable[..., Any]:
    """`rule(a, result, da)` gives the tangent of the result. Only `a` has a derivative."""
    function = custom_jvp(routine)
    function.defjvp(
        lambda primals, tangents: (y := function(*primals), rule(primals[0], y, tangents[0]))
    )
    staged = jit(function)
    return lambda *args: staged(*args) if innermost_trace(args) else routine(*args)


def _inner(a: Any, b: Any) -> Any:
    return reductions.sum(a * b, (-2, -1))


def _diagonal(a: Any) -> Any:
    return diagonal(a, 0, -2, -1)


def _signed_pivots(a: Any) -> Any:
    """Their product is the determinant."""
    factors, pivots, _ = linalg.lu(a)
    return ops.where(pivots == positions(a.shape[-1]), _diagonal(factors), -_diagonal(factors))


def _determinant(a: Any) -> Any:
    """Through logarithms where the product of the pivots leaves the range on its way."""
    pivots = _signed_pivots(a)
    product, (sign, logarithm) = reductions.prod(pivots, -1), _sum_logarithms(pivots)
    magnitude = ops.absolute(product)
    is_normal = (magnitude >= np.finfo(a.dtype).tiny) & (magnitude < math.inf)
    return ops.where(is_normal, product, sign * ops.exp(logarithm))


def _sum_logarithms(pivots: Any) -> tuple[Any, Any]:
    magnitudes = ops.absolute(pivots)
    signs = pivots / ops.where(magnitudes == 0, 1, magnitudes)
    return reductions.prod(signs, -1), reductions.sum(ops.log(magnitudes), -1)


def _slogdet_rule(a: Any, result: Any, da: Any) -> Any:
    change = _inner(inverse(a).mT, da)
    return (1j * ops.imag(change) * result[0] if a.dtype.kind == "c" else None), ops.real(change)


def _cofactors_by_svd(a: Any) -> Any:
    """From products of all singular values but one."""
    u, s, vh = linalg.svd(a, full_matrices=False)
    others = reductions.prod(ops.where(eye(a.shape[-1], dtype=bool), 1, s[..., None, :]), -1)
    return _determinant(u @ vh)[..., None, None] * ops.conjugate((u * others[..., None, :]) @ vh)


def _find_cofactors(a: Any) -> Any:
    """The gradient of the determinant, which singular matrices have too."""
    determinant = _determinant(a)[..., None, None]
    regular, is_singular = determinant * inverse(a).mT, determinant == 0
    return cond(
        reductions.any(is_singular),
        lambda: ops.where(is_singular, _cofactors_by_svd(a), regular),
        lambda: regular,
    )


def _cofactors_rule(a: Any, cofactors: Any, da: Any) -> Any:
    """By the inverse where that is accurate, since all its derivatives are too."""
    s = linalg.svd(stop_gradient(a), full_matrices=False)[1]
    is_regular = (s[..., -1] > s[..., 0] * np.finfo(a.dtype).eps ** 0.25)[..., None, None]
    inverted = inverse(ops.where(is_regular, a, eye(a.shape[-1], dtype=a.dtype))).mT
    regular = _inner(inverted, da)[..., None, None] * cofactors - inverted @ da.mT @ cofactors
    return ops.where(is_regular, regular, _cofactors_rule_by_svd(a, da))


def _cofactors_rule_by_svd(a: Any, da: Any) -> Any:
    """From products of all singular values but two."""
    u, s, vh = linalg.svd(a, full_matrices=False)
    is_diagonal = eye(a.shape[-1], dtype=bool)
    is_left_out = is_diagonal[:, None] | is_diagonal
    others = reductions.prod(ops.where(is_left_out, 1, s[..., None, None, :]), -1)
    others = ops.where(is_diagonal, 0, others)
    rotated = adjoint(u) @ da @ adjoint(vh)
    inner = ops.where(is_diagonal, others @ _diagonal(rotated)[..., None], -others * rotated.mT)
    turn = u @ vh
    # A real rotation keeps its determinant.
    phase = det(turn) if a.dtype.kind == "c" else _determinant(stop_gradient(turn))
    return phase[..., None, None] * (ops.conjugate(u) @ inner @ ops.conjugate(vh))


def _pseudoinverse(a: Any, rtol: Any) -> Any:
    u, s, vh = linalg.svd(a, full_matrices=False)
    is_dropped = s <= (rtol * reductions.max(s, -1, initial=0))[..., None]
    scales = ops.where(is_dropped, 0, 1 / ops.where(is_dropped, 1, s))
    return adjoint(vh) @ (scales[..., None] * adjoint(u))


def _pseudoinverse_rule(a: Any, p: Any, da: Any) -> Any:
    """Golub and Pereyra's, for a constant rank. Equal singular values do it no harm."""
    dh = adjoint(da)
    left, right = p @ (adjoint(p) @ dh), (dh @ adjoint(p)) @ p
    return left - (left @ a + p @ da) @ p + right - p @ (a @ right)


_cofactors = _with_rule(_find_cofactors, _cofactors_rule)
det = _with_rule(_determinant, lambda a, _, da: _inner(_cofactors(a), da))
slogdet = _with_rule(lambda a: _sum_logarithms(_signed_pivots(a)), _slogdet_rule)
pinv = _with_rule(_pseudoinverse, _pseudoinverse_rule)
