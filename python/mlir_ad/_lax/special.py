"""The special functions of `jax.lax` that need no loop."""

import functools
import math
from collections.abc import Callable
from typing import Any

from mlir_ad._core.array import Array, ArrayLike, Tracer, type_of
from mlir_ad._ir import formulas, gamma_formulas
from mlir_ad._ir.bessel_formulas import modified_bessel
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.types import ArrayType
from mlir_ad._numpy.elementwise import exp, square
from mlir_ad._primitives.arguments import at_least_float32, promote_inexact, require_kind
from mlir_ad._primitives.elementwise import convert, iota, map_all, map_elements
from mlir_ad._transforms.custom_rules import custom_jvp
from mlir_ad._transforms.jit import jit

_compiled = functools.cache(jit)


def real_operands(name: str, *args: ArrayLike) -> tuple[list[Any], ArrayType]:
    """The arguments as floats of one dtype, and the type of an element of their result."""
    operands = promote_inexact(*args)
    require_kind(name, operands[0], "f")
    return operands, ArrayType((), operands[0].dtype, all(type_of(x).weak for x in operands))


def _is_pole(slope: Scalar, distance: Scalar) -> Scalar:
    return distance.equals(0) & abs(slope.detached()).equals(math.inf)


def _scale_by_slope(tangent: Scalar, slope: Scalar, distance: Scalar) -> Scalar:
    is_pole = _is_pole(slope, distance)
    factor = is_pole.select(slope.like(1).math("copysign", slope.detached()), slope)
    # The sum turns -0 into 0, which keeps the sign of the slope.
    return tangent.apply("ad.scale", factor).apply(
        "ad.scale divide", is_pole.select(distance + 0.0, 1)
    )


def scale_by_slope(tangent: Any, slope: Any, distance: Any) -> Any:
    """An infinite slope where `distance` is 0 becomes a division, and so counts as a pole."""
    return map_elements("multiply", _scale_by_slope, tangent, slope, distance)


def _apply_with_rule(name: str, function: custom_jvp, x: ArrayLike) -> Array:
    """Outside `jit`, the rule would run as Python, where its pole is not seen."""
    (x,), type = real_operands(name, x)
    apply = _compiled(function) if isinstance(x, Tracer) else function.fun
    return convert(apply(at_least_float32(x)), type.dtype, type.weak)


@custom_jvp
def _erf_inv(x: Any) -> Any:
    return map_elements("erf_inv", formulas.erf_inverse, x)


@_erf_inv.defjvp
def _erf_inv_rule(primals: Any, tangents: Any) -> tuple[Any, Any]:
    """The polynomial's own derivatives would lose digits at each order."""
    (x,), (dx,) = primals, tangents
    y = _erf_inv(x)
    return y, scale_by_slope(dx, exp(y * y) * (math.sqrt(math.pi) / 2), 1 - square(x))


def erf_inv(x: ArrayLike, /) -> Array:
    """The inverse of `erf`."""
    return _apply_with_rule("erf_inv", _erf_inv, x)


def digamma(x: ArrayLike) -> Array:
    """The derivative of `lgamma`."""
    return map_elements("digamma", gamma_formulas.digamma, *real_operands("digamma", x)[0])


@custom_jvp
def _lgamma(x: Any) -> Any:
    return map_elements("lgamma", formulas.log_gamma, x)


@_lgamma.defjvp
def _lgamma_rule(primals: Any, tangents: Any) -> tuple[Any, Any]:
    """This costs a fifth of the formula's own derivative."""
    (x,), (dx,) = primals, tangents
    return _lgamma(x), scale_by_slope(dx, digamma(x), x)


def lgamma(x: ArrayLike, /) -> Array:
    """The logarithm of the gamma function's magnitude."""
    return _apply_with_rule("lgamma", _lgamma, x)


def _sum_of_powers(
    name: str, side: Callable[..., Scalar], join: Callable[..., Scalar], *args: ArrayLike
) -> Array:
    """The three sums that a negative argument needs are rows of one array, and so compile once."""
    (order, x), type = real_operands(name, *args)
    rows = iota((3, *[1] * max(order.ndim, x.ndim)), 0)
    sides = map_elements(name, side, order, map_elements(name, gamma_formulas.zeta_start, x, rows))
    result = map_elements(name, join, order, x, sides[0], sides[1], sides[2])
    return convert(result, type.dtype, type.weak)


def zeta(x: ArrayLike, q: ArrayLike) -> Array:
    """Hurwitz's zeta function: the sum of `(q + k)**-x` over k from 0, for `x > 1`."""
    return _sum_of_powers("zeta", gamma_formulas.zeta_side, gamma_formulas.zeta, x, q)


def polygamma(m: ArrayLike, x: ArrayLike) -> Array:
    """The derivative of `digamma` of the whole order `m`."""
    return _sum_of_powers(
        "polygamma", gamma_formulas.polygamma_side, gamma_formulas.polygamma, m, x
    )


def bessel(name: str, x: ArrayLike, order: int, is_scaled: bool) -> Array:
    return map_all(name, modified_bessel, real_operands(name, x)[0], order, is_scaled)[0]


def bessel_i0e(x: ArrayLike) -> Array:
    """The modified Bessel function of order 0, times `exp(-abs(x))`."""
    return bessel("bessel_i0e", x, 0, is_scaled=True)


def bessel_i1e(x: ArrayLike) -> Array:
    """The modified Bessel function of order 1, times `exp(-abs(x))`."""
    return bessel("bessel_i1e", x, 1, is_scaled=True)
