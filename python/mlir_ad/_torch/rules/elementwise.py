"""Arithmetic, comparisons and elementary functions. Slopes at kinks are PyTorch's."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from mlir_ad import lax, numpy as xp
from mlir_ad._ir import formulas
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.types import BOOL, kind_of
from mlir_ad._torch.program import Variable
from mlir_ad._torch.rules.common import (
    apply,
    as_array,
    is_array,
    require,
    scalar_rule,
    where,
    widened,
)
from mlir_ad._torch.storage_order import in_storage, pointwise
from mlir_ad._torch.table import Cost, Site, rule, words
from mlir_ad._torch.tensors import DTYPES, TORCH_DTYPES
from mlir_ad.scipy import special


def _enter_unary(name: str, function: Callable[[Any], Any]) -> None:
    @rule(name, Cost.CHEAP)
    def emit(site: Site, x: Any) -> Any:
        x = x if x.dtype.kind == "c" else as_array(x, widened(site.result.dtype))
        return in_storage(x, lambda stored, _: function(stored))


for _name, _function in {
    **{
        name: getattr(xp, name)
        for name in words(
            "abs acos acosh angle asin asinh atan atanh ceil cos cosh exp exp2 expm1 floor log "
            "log10 log1p log2 reciprocal sin sinc sinh sqrt tan tanh trunc"
        )
    },
    **{name: getattr(lax, name) for name in words("digamma erf erfc lgamma rsqrt")},
    "conj_physical": xp.conj,
    "_conj_physical": xp.conj,
    "erfinv": lax.erf_inv,
    "i0": special.i0,
    "round.default": xp.round,
    "special_i0e": lax.bessel_i0e,
    "special_i1": special.i1,
    "special_i1e": lax.bessel_i1e,
}.items():
    _enter_unary(_name, _function)


def _enter_binary(name: str, function: Callable[[Any, Any], Any]) -> None:
    @rule(name, Cost.CHEAP)
    def emit(site: Site, x: Any, other: Any) -> Any:
        return function(*(as_array(a, widened(site.result.dtype)) for a in (x, other)))


for _name, _function in {
    "copysign": xp.copysign,
    "hypot": xp.hypot,
    "logaddexp": xp.logaddexp,
}.items():
    _enter_binary(_name, _function)


def _is_one(number: Any) -> bool:
    return isinstance(number, int | float) and number == 1


@rule("add sub rsub", Cost.CHEAP, linear_in="x other")
def _add(site: Site, x: Any, other: Any, alpha: Any = 1) -> Any:
    x, other = (as_array(a, widened(site.result.dtype)) for a in (x, other))
    if site.step.name == "rsub":
        x, other = other, x
    other = other if _is_one(alpha) else apply(operator.mul, other, alpha)
    return pointwise(operator.add if site.step.name == "add" else operator.sub, x, other)


scalar_rule("mul", "x, other")(lambda x, other: x * other)
scalar_rule("neg", "x")(lambda x: -x)
scalar_rule("sign sgn")(lambda x: x if x.kind == "b" else x.equals(x).select(formulas.sign(x), 0))
scalar_rule("sigmoid")(
    lambda x: 1 / (1 + (-x).math("exp")) if x.kind == "c" else formulas.logistic(x)
)
scalar_rule("maximum")(lambda x, other: x.maximum(other))
scalar_rule("minimum")(lambda x, other: x.minimum(other))
scalar_rule("fmax")(lambda x, other: formulas.maximum_of_numbers(x, other))
scalar_rule("fmin")(lambda x, other: formulas.minimum_of_numbers(x, other))
scalar_rule("bitwise_not")(lambda x: ~x)
scalar_rule("bitwise_and")(lambda x, other: x & other)
scalar_rule("bitwise_or")(lambda x, other: x | other)
scalar_rule("bitwise_xor")(lambda x, other: x ^ other)
scalar_rule("bitwise_left_shift __lshift__")(lambda x, other: formulas.shift_left(x, other))
scalar_rule("bitwise_right_shift __rshift__")(lambda x, other: formulas.shift_right(x, other))
scalar_rule("logical_not")(lambda x: x.equals(0))
scalar_rule("logical_and")(lambda x, other: x.differs(0) & other.differs(0))
scalar_rule("logical_or")(lambda x, other: x.differs(0) | other.differs(0))
scalar_rule("logical_xor")(lambda x, other: x.differs(0) ^ other.differs(0))
scalar_rule("addcmul")(lambda x, tensor1, tensor2, value: x + value * tensor1 * tensor2)
scalar_rule("addcdiv")(lambda x, tensor1, tensor2, value: x + value * tensor1 / tensor2)
scalar_rule("complex", "real imag")(lambda real, imag: real.real.with_imag(imag.real))


def _divide(site: Site, x: Any, other: Any, formula: Callable[[Scalar, Scalar], Scalar]) -> Any:
    x, divisor = (as_array(a, widened(site.result.dtype)) for a in (x, other))
    if x.dtype.kind in "iu" and not (isinstance(other, int) and other):
        require(site, pointwise(lambda n: n.differs(0), divisor), "ZeroDivisionError")
    return pointwise(formula, x, divisor)


def _truncated_divide(a: Scalar, b: Scalar) -> Scalar:
    return (a / b).math("trunc") if a.kind == "f" else formulas.truncated_divide(a, b)


@rule("div", Cost.CHEAP, linear_in="x")
def _div(site: Site, x: Any, other: Any, rounding_mode: str | None = None) -> Any:
    choices = {None: operator.truediv, "floor": formulas.floor_divide, "trunc": _truncated_divide}
    return _divide(site, x, other, choices[rounding_mode])


@rule("floor_divide fmod remainder", Cost.CHEAP)
def _divide_whole(site: Site, x: Any, other: Any) -> Any:
    formula = {"fmod": formulas.truncated_remainder, "remainder": formulas.remainder}
    return _divide(site, x, other, formula.get(site.step.name, formulas.floor_divide))


@rule("pow", Cost.CHEAP)
def _pow(site: Site, x: Any, exponent: Any) -> Any:
    x = as_array(x, widened(site.result.dtype))
    if isinstance(exponent, int | float) and x.dtype.kind != "b":
        roots = {0.5: xp.sqrt, -0.5: lax.rsqrt}
        number = exponent if kind_of(x.dtype) in "fc" else int(exponent)
        function = roots.get(exponent, lambda stored: xp.power(stored, number + 0))
        return in_storage(x, lambda stored, _: function(stored))
    return apply(_real_power if kind_of(x.dtype) == "f" else formulas.power, x, exponent)


def _real_power(x: Scalar, exponent: Scalar) -> Scalar:
    """A base or an exponent of 0 makes the slope in the other 0, not 0 times infinity."""
    is_constant = x.equals(0) & exponent.equals(0)
    base = is_constant.select(1, x)
    return base.math("powf", x.equals(0).select(exponent.detached(), exponent))


@rule("round.decimals", Cost.CHEAP)
def _round(site: Site, x: Any, decimals: int) -> Any:
    return xp.round(x, decimals)


@rule("polygamma", Cost.CHEAP)
def _polygamma(site: Site, n: int, self: Any) -> Any:
    return special.polygamma(n, as_array(self, widened(site.result.dtype)))


@scalar_rule("clamp.default clamp_min.default clamp_max.default")
def _clamp(x: Scalar, min: Scalar | None = None, max: Scalar | None = None) -> Scalar:
    """The slope at a bound that is a number is 0."""
    if min is not None:
        x = (x > min).select(x, x.detached().maximum(min) if x.kind == "f" else min)
    if max is not None:
        x = (x < max).select(x, x.detached().minimum(max) if x.kind == "f" else max)
    return x


@scalar_rule("clamp.Tensor clamp_min.Tensor clamp_max.Tensor")
def _clamp_by_tensors(x: Scalar, min: Scalar | None = None, max: Scalar | None = None) -> Scalar:
    """A bound that is a tensor shares the gradient at a tie, unless both bounds are equal."""
    result = x if min is None else x.maximum(min)
    result = result if max is None else result.minimum(max)
    if min is None or max is None:
        return result
    return min.equals(max).select((x < min).select(min, (x > max).select(max, x)), result)


@scalar_rule("atan2")
def _atan2(x: Scalar, other: Scalar) -> Scalar:
    """The slope at the origin is 0."""
    is_origin = x.equals(0) & other.equals(0)
    elsewhere = x.math("atan2", is_origin.select(1, other))
    return is_origin.select(x.detached().math("atan2", other.detached()), elsewhere)


@scalar_rule("lerp")
def _lerp(x: Scalar, end: Scalar, weight: Scalar) -> Scalar:
    gap = end - x
    return (abs(weight.detached()) < 0.5).select(x + weight * gap, end - gap * (1 - weight))


@scalar_rule("xlogy")
def _xlogy(x: Scalar, other: Scalar) -> Scalar:
    is_zero = x.equals(0) & (other <= 0)
    return x * is_zero.select(1, other).math("log")


@scalar_rule("special_xlog1py")
def _xlog1py(x: Scalar, other: Scalar) -> Scalar:
    is_zero = x.equals(0) & (other <= -1)
    return x * is_zero.select(0, other).math("log1p")


@rule("nan_to_num", Cost.CHEAP)
def _nan_to_num(site: Site, x: Any, nan: Any, posinf: Any, neginf: Any) -> Any:
    if kind_of(x.dtype) in "biu":
        return x
    if x.dtype.kind == "c":
        raise NotImplementedError("it is complex")
    largest = torch.finfo(TORCH_DTYPES[site.result.dtype]).max

    def formula(x: Scalar, nan: Scalar, high: Scalar, low: Scalar) -> Scalar:
        finite = x.equals(math.inf).select(high, x.equals(-math.inf).select(low, x))
        return x.differs(x).select(nan, finite)

    given = zip((nan, posinf, neginf), (0, largest, -largest), strict=True)
    return apply(formula, x, *(default if n is None else n for n, default in given))


@rule("where", Cost.CHEAP, linear_in="self other", moves_only=True)
def _where(site: Site, condition: Any, self: Any, other: Any) -> Any:
    return where(as_array(condition, BOOL), as_array(self, site.result.dtype), other)


@rule("masked_fill", Cost.CHEAP, linear_in="x value", moves_only=True)
def _masked_fill(site: Site, x: Any, mask: Any, value: Any) -> Any:
    return where(pointwise(operator.invert, mask), x, value)


def _stand_in(described: Any, given: Any) -> Any:
    """Something that PyTorch promotes as it does the argument."""
    if isinstance(described, Variable):
        shape = (0,) * bool(described.shape)
        return torch.empty(shape, dtype=TORCH_DTYPES[described.dtype], device="meta")
    if is_array(given):
        return np.zeros((), given.dtype).item()
    return given if isinstance(given, float | complex | bool) else 0


_COMPARISONS = {
    "eq": Scalar.equals,
    "ne": Scalar.differs,
    **{name: getattr(operator, name) for name in ("ge", "gt", "le", "lt")},
}


@rule(" ".join(_COMPARISONS), Cost.CHEAP, moves_only=True)
def _compare(site: Site, x: Any, other: Any) -> Any:
    stand_ins = map(_stand_in, site.step.arguments.values(), (x, other))
    dtype = DTYPES[torch.result_type(*stand_ins)]
    return pointwise(_COMPARISONS[site.step.name], as_array(x, dtype), as_array(other, dtype))


_TESTS: dict[str, Callable[[Scalar], Scalar]] = {
    "isinf": formulas.is_infinite,
    "isnan": lambda x: x.differs(x),
    "signbit": formulas.sign_bit,
}


@rule(" ".join(_TESTS), Cost.CHEAP)
def _test(site: Site, x: Any) -> Any:
    return pointwise(_TESTS[site.step.name], x)


@rule("_assert_async")
def _assert(site: Site, x: Any, assert_msg: str = "an assertion failed") -> list[Any]:
    require(site, as_array(x, BOOL), assert_msg)
    return []
