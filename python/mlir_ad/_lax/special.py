"""The special functions of `jax.lax` that need no loop."""

import math
from collections.abc import Callable
from typing import Any

from mlir_ad._core.array import Array, ArrayLike, type_of
from mlir_ad._ir import formulas, gamma_formulas
from mlir_ad._ir.bessel_formulas import modified_bessel
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.types import ArrayType
from mlir_ad._numpy.elementwise import exp
from mlir_ad._primitives.arguments import at_least_float32, promote_inexact, require_kind
from mlir_ad._primitives.elementwise import convert, iota, map_all, map_elements
from mlir_ad._transforms.custom_rules import custom_jvp


def real_operands(name: str, *args: ArrayLike) -> tuple[list[Any], ArrayType]:
    """The arguments as floats of one dtype, and the type of an element of their result."""
    operands = promote_inexact(*args)
    require_kind(name, operands[0], "f")
    return operands, ArrayType((), operands[0].dtype, all(type_of(x).weak for x in operands))


@custom_jvp
def _erf_inv(x: Any) -> Any:
    return map_elements("erf_inv", formulas.erf_inverse, x)


@_erf_inv.defjvp
def _erf_inv_rule(primals: Any, tangents: Any) -> tuple[Any, Any]:
    """The polynomial's own derivatives would lose digits at each order."""
    y = _erf_inv(*primals)
    return y, tangents[0] / (exp(-(y * y)) * (2 / math.sqrt(math.pi)))


def erf_inv(x: ArrayLike, /) -> Array:
    """The inverse of `erf`."""
    (x,), type = real_operands("erf_inv", x)
    return convert(_erf_inv(at_least_float32(x)), type.dtype, type.weak)


def digamma(x: ArrayLike) -> Array:
    """The derivative of `lgamma`."""
    return map_elements("digamma", gamma_formulas.digamma, *real_operands("digamma", x)[0])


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
