"""LAPACK's routines as external functions, each with a custom rule."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mlir_ad._core.dispatch import innermost_trace
from mlir_ad._lax.implicit import custom_linear_solve
from mlir_ad._numpy.creation import eye, tril, triu
from mlir_ad._numpy.elementwise import strong_divide, where
from mlir_ad._numpy.reductions import prod, sum
from mlir_ad._numpy.taking import diagonal
from mlir_ad._primitives import lapack
from mlir_ad._primitives.axes import broadcast_to
from mlir_ad._transforms.custom_rules import custom_jvp
from mlir_ad._transforms.jit import jit
from mlir_ad._transforms.linearization import stop_gradient


def _with_rule(
    routine: Callable[[Any], Any], rule: Callable[[Any, Any, Any], Any]
) -> Callable[[Any], Any]:
    """`rule(a, result, da)` gives the tangent of the result."""
    function = custom_jvp(routine)
    function.defjvp(
        lambda primals, tangents: (y := function(*primals), rule(primals[0], y, tangents[0]))
    )
    staged = jit(function)
    return lambda a: staged(a) if innermost_trace([a]) else routine(a)


@functools.partial(jit, static_argnums=2)
def _traced_solve(a: Any, b: Any, lower: bool | None) -> Any:
    if lower is None:
        return custom_linear_solve(
            lambda x: a @ x, b, lambda _, y: lapack.solve(a, y), lambda _, y: lapack.solve(a.mT, y)
        )
    return custom_linear_solve(
        lambda x: (tril(a) if lower else triu(a)) @ x,
        b,
        lambda _, y: lapack.solve_triangular(a, y, lower),
        lambda _, y: lapack.solve_triangular(a.mT, y, not lower),
    )


def solve(a: Any, b: Any, lower: bool | None = None) -> Any:
    """Takes stacks of one batch shape. With `lower`, only one triangle of `a` counts."""
    if innermost_trace([a, b]):
        return _traced_solve(a, b, lower)
    return lapack.solve(a, b) if lower is None else lapack.solve_triangular(a, b, lower)


def inverse(a: Any) -> Any:
    return solve(a, broadcast_to(eye(a.shape[-1], dtype=a.dtype), a.shape))


def _inner(a: Any, b: Any) -> Any:
    return sum(a * b, (-2, -1))


def _diagonal(a: Any) -> Any:
    return diagonal(a, 0, -2, -1)


def _over_gaps(numerator: Any, values: Any) -> Any:
    """Element `(i, j)` over `values[j] - values[i]`, and 0 on the diagonal."""
    gaps = values[..., None, :] - values[..., :, None]
    return strong_divide(numerator, where(eye(values.shape[-1], dtype=bool), math.inf, gaps))


def _cholesky_rule(a: Any, low: Any, da: Any) -> Any:
    inner = solve(low, solve(low, da, lower=True).mT, lower=True)
    return low @ (tril(inner) / (1 + eye(a.shape[-1], dtype=a.dtype)))


def _cofactors_rule(a: Any, cofactors: Any, da: Any) -> Any:
    """By the inverse where that is accurate, since all its derivatives are too."""
    s = lapack.svd(stop_gradient(a), full_matrices=False)[1]
    is_regular = (s[..., -1] > s[..., 0] * np.finfo(a.dtype).eps ** 0.25)[..., None, None]
    identity = eye(a.shape[-1], dtype=a.dtype)
    inverted = inverse(where(is_regular, a, identity)).mT
    regular = _inner(inverted, da)[..., None, None] * cofactors - inverted @ da.mT @ cofactors
    return where(is_regular, regular, _cofactors_by_svd(a, da))


def _cofactors_by_svd(a: Any, da: Any) -> Any:
    """The tangent of the cofactors, from products of all singular values but two."""
    u, s, vt = thin_svd(a)
    is_diagonal = eye(a.shape[-1], dtype=bool)
    is_left_out = is_diagonal[:, None] | is_diagonal
    others = where(is_diagonal, 0, prod(where(is_left_out, 1, s[..., None, None, :]), -1))
    rotated = u.mT @ da @ vt.mT
    inner = where(is_diagonal, others @ _diagonal(rotated)[..., None], -others * rotated.mT)
    return lapack.det(stop_gradient(u @ vt))[..., None, None] * (u @ inner @ vt)


def _eigh_rule(a: Any, result: Any, da: Any) -> Any:
    values, vectors = result
    rotated = vectors.mT @ da @ vectors
    return _diagonal(rotated), vectors @ _over_gaps(rotated, values)


def _svd_rule(a: Any, result: Any, da: Any) -> Any:
    u, s, vt = result
    v, scales = vt.mT, s[..., None, :]
    rotated = u.mT @ da @ v
    left, right = rotated * scales, rotated.mT * scales
    du, dv = (w @ _over_gaps(x + x.mT, s * s) for w, x in ((u, left), (v, right)))
    if a.shape[-2] > a.shape[-1]:
        du = du + strong_divide(da @ v - u @ rotated, scales)
    if a.shape[-2] < a.shape[-1]:
        dv = dv + strong_divide(da.mT @ u - v @ rotated.mT, scales)
    return du, _diagonal(rotated), dv.mT


def _qr_rule(a: Any, result: Any, da: Any) -> Any:
    q, r = result
    rank = q.shape[-1]
    scaled = solve(r[..., :rank].mT, da[..., :rank].mT, lower=True).mT
    rotated = q.mT @ scaled
    spin = tril(rotated, -1) - tril(rotated, -1).mT
    return q @ (spin - rotated) + scaled, triu(q.mT @ da - spin @ r)


cholesky = _with_rule(lapack.cholesky, _cholesky_rule)
_cofactors = _with_rule(lapack.cofactors, _cofactors_rule)
det = _with_rule(lapack.det, lambda a, _, da: _inner(_cofactors(a), da))
slogdet = _with_rule(lapack.slogdet, lambda a, _, da: (None, _inner(inverse(a).mT, da)))
eigh = _with_rule(lapack.eigh, _eigh_rule)
thin_svd = _with_rule(lambda a: lapack.svd(a, full_matrices=False), _svd_rule)
thin_qr = _with_rule(lambda a: lapack.qr(a, "reduced"), _qr_rule)
