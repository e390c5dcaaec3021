"""Primitives that act on each element."""

import operator
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from mlir_ad import lax
from mlir_ad._ir import formulas
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.types import DType, kind_of
from mlir_ad._jax.derivatives import detach
from mlir_ad._jax.rules import scalars
from mlir_ad._jax.rules.callbacks import run_in_xla
from mlir_ad._jax.table import Site, has_complex_operand, rule, words
from mlir_ad._jax.values import last_axis_at
from mlir_ad._primitives import layout
from mlir_ad._primitives.elementwise import convert, iota, map_all, map_elements


def _enter(
    name: str,
    body: Callable[..., Scalar],
    *parameters: Any,
    takes_complex: bool = True,
    derived_by_jax: Any = False,
) -> None:
    """Complex operands that the formula does not take are left to XLA."""

    def emit(site: Site, *operands: Any) -> Any:
        if not takes_complex and operands[0].dtype.kind == "c":
            return run_in_xla(site, *operands)
        return map_all(name, body, operands, *parameters)

    rule(name, derived_by_jax=derived_by_jax or (not takes_complex and has_complex_operand))(emit)


def _in_total_order(a: Scalar, b: Scalar, compare: Callable[[Scalar, Scalar], Scalar]) -> Scalar:
    return compare(scalars.total_order(a), scalars.total_order(b))


_BODIES: dict[str, Callable[..., Scalar]] = {
    "add": operator.add,
    "add_any": operator.add,
    "and": operator.and_,
    "clz": lambda x: x.math("ctlz"),
    "complex": Scalar.with_imag,
    "div": formulas.truncated_divide,
    "eq": Scalar.equals,
    "exp2": scalars.exp2,
    "fma": lambda a, b, c: a.math("fma", b, c),
    "fmuladd": lambda a, b, c: a * b + c,
    "ge": operator.ge,
    "gt": operator.gt,
    "imag": lambda x: x.imag,
    "is_finite": formulas.is_finite,
    "le": operator.le,
    "log2": scalars.log2,
    "logistic": scalars.logistic,
    "lt": operator.lt,
    "max": Scalar.maximum,
    "min": Scalar.minimum,
    "mulhi": scalars.high_product,
    "ne": Scalar.differs,
    "neg": operator.neg,
    "nextafter": formulas.next_after,
    "not": operator.invert,
    "or": operator.or_,
    "population_count": lambda x: x.math("ctpop"),
    "real": lambda x: x.real,
    "rem": scalars.remainder,
    "select_n": scalars.select_case,
    "shift_left": formulas.shift_left,
    "square": lambda x: x * x,
    "sub": operator.sub,
    "xor": operator.xor,
}
# These choose their formula by the operand, so that their own slope would be wrong somewhere.
_PIECEWISE = {
    "cospi": scalars.cos_pi,
    "exp2m1": scalars.exp2_less_one,
    "log2p1": scalars.log2_of_one_more,
    "sinpi": scalars.sin_pi,
    "tanpi": scalars.tan_pi,
}

for _name, _body in _BODIES.items():
    _enter(_name, _body)
for _name, _body in _PIECEWISE.items():
    _enter(_name, _body, takes_complex=False, derived_by_jax=True)
# The slope of that formula takes three times the work of `digamma`.
_enter("lgamma", formulas.log_gamma, derived_by_jax=True)
for _name in words("ceil cos cosh erf erfc exp expm1 floor log log1p rsqrt sin sinh sqrt tan tanh"):
    _enter(_name, scalars.elementary, _name)
for _name in ("acos", "acosh", "asin", "asinh", "atan", "atanh", "cbrt"):
    _enter(_name, scalars.elementary, _name, takes_complex=False)
for _name in ("acos", "asin", "atan", "atan2"):
    _enter(f"{_name}pi", scalars.in_half_turns, _name, takes_complex=False)
for _name, _body in {"eq_to": Scalar.equals, "le_to": operator.le, "lt_to": operator.lt}.items():
    _enter(_name, _in_total_order, _body)
_enter("atan2", lambda a, b: a.math("atan2", b), takes_complex=False)
_enter("shift_right_arithmetic", scalars.shift_right, "i")
_enter("shift_right_logical", scalars.shift_right, "u")
_enter("sign", formulas.sign, derived_by_jax=has_complex_operand)


@rule("abs")
def _abs(site: Site, x: Any) -> Any:
    has_kink = site.is_active and kind_of(x.dtype) == "f"
    return map_elements("abs", scalars.abs_with_slope_one if has_kink else operator.abs, x)


@rule("clamp")
def _clamp(site: Site, *operands: Any) -> Any:
    has_kink = site.is_active and kind_of(site.result.dtype) == "f"
    body = scalars.clamp_without_slope_at_ties if has_kink else scalars.clamp
    return map_elements("clamp", body, *operands)


@rule("mul", implied="out_dtype")
def _mul(site: Site, *operands: Any) -> Any:
    return map_elements("mul", operator.mul, *(convert(x, site.result.dtype) for x in operands))


@rule("pow")
def _pow(site: Site, x: Any, y: Any) -> Any:
    return map_elements("pow", formulas.power, x, convert(y, x.dtype))


@rule("integer_pow")
def _integer_pow(site: Site, x: Any, *, y: int) -> Any:
    return map_all("integer_pow", formulas.constant_power, [x], int(y))


@rule("round")
def _round(site: Site, x: Any, *, rounding_method: Any) -> Any:
    op = {"AWAY_FROM_ZERO": "round", "TO_NEAREST_EVEN": "roundeven"}[rounding_method.name]
    return map_all("round", scalars.elementary, [x], op)


@rule("conj", implied="input_dtype")
def _conj(site: Site, x: Any) -> Any:
    return map_elements("conj", formulas.conjugate, convert(x, site.result.dtype))


@rule(
    "bessel_i0e bessel_i1e digamma erf_inv igamma igamma_grad_a igammac polygamma "
    "regularized_incomplete_beta zeta"
)
def _special(site: Site, *operands: Any) -> Any:
    name = site.equation.primitive.name.replace("regularized_incomplete_beta", "betainc")
    return convert(getattr(lax, name)(*operands), site.result.dtype)


def _keeps_precision(equation: Any) -> bool:
    limits, params = ml_dtypes.finfo(equation.invars[0].aval.dtype), equation.params
    return params["exponent_bits"] >= limits.nexp and params["mantissa_bits"] >= limits.nmant


@rule("reduce_precision", derived_by_jax=lambda equation: not _keeps_precision(equation))
def _reduce_precision(site: Site, x: Any, *, exponent_bits: int, mantissa_bits: int) -> Any:
    if _keeps_precision(site.equation):
        return x
    return map_all("reduce_precision", scalars.reduce_precision, [x], exponent_bits, mantissa_bits)


@rule("convert_element_type", implied="new_dtype")
def _convert(site: Site, x: Any) -> Any:
    if x.dtype.kind == "c" and site.result.dtype.kind != "c":
        x = map_elements("real", _BODIES["real"], x)
    return convert(x, site.result.dtype)


def _unsigned(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def _join_bits(*arguments: Any) -> Scalar:
    *parts, dtype = arguments
    total = None
    for i, part in enumerate(parts):
        bits = scalars.reinterpret(part, _unsigned(part.dtype)).astype(_unsigned(dtype))
        total = bits if total is None else total | (bits << 8 * i * part.dtype.itemsize)
    assert total is not None
    return total.cast("bitcast", dtype)


def _part_of_bits(x: Scalar, position: Scalar, dtype: DType) -> Scalar:
    bits = scalars.reinterpret(x, _unsigned(x.dtype))
    part = bits >> (position * (8 * dtype.itemsize)).astype(bits.dtype)
    return part.astype(_unsigned(dtype)).cast("bitcast", dtype)


@rule("bitcast_convert_type", implied="new_dtype")
def _bitcast(site: Site, x: Any) -> Any:
    """A narrower type has a last axis more, with the lowest bits first."""
    (x,), dtype = detach([x]), site.result.dtype
    if x.dtype == dtype:
        return x
    if x.dtype.itemsize == dtype.itemsize:
        return map_all("bitcast", scalars.reinterpret, [x], dtype)
    if x.dtype.itemsize < dtype.itemsize:
        parts = [last_axis_at(x, i) for i in range(x.shape[-1])]
        return map_all("bitcast", _join_bits, parts, dtype)
    column, positions = layout.reshape(x, (*x.shape, 1)), iota(site.result.shape[-1:], 0)
    return map_all("bitcast", _part_of_bits, [column, positions], dtype)


@rule("stop_gradient")
def _stop_gradient(site: Site, x: Any) -> Any:
    return detach([x])
