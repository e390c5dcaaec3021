"""Scalar formulas for what JAX defines otherwise than NumPy, or NumPy not at all."""

import math

import ml_dtypes
import numpy as np

from mlir_ad._ir import complex_formulas, formulas
from mlir_ad._ir.formulas import computed_in
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.types import FLOAT32, FLOAT64, UINT64, DType


def _width(x: Scalar) -> int:
    return 8 * x.dtype.itemsize


def reinterpret(x: Scalar, dtype: DType) -> Scalar:
    """The bits as another type of their width. As in JAX, that has a derivative of 0."""
    return (x.detached() if x.kind == "f" else x).cast("bitcast", dtype)


def _as_integer(x: Scalar, kind: str) -> Scalar:
    return reinterpret(x, np.dtype(f"{kind}{x.dtype.itemsize}"))


def shift_right(x: Scalar, count: Scalar, kind: str) -> Scalar:
    """The primitive, and not the dtype, decides whether the sign fills in."""
    return formulas.shift_right(_as_integer(x, kind), _as_integer(count, kind)).astype(x.dtype)


def remainder(a: Scalar, b: Scalar) -> Scalar:
    rest = formulas.truncated_remainder(a, b)
    return rest if a.kind == "f" else b.equals(0).select(a, rest)


def abs_with_slope_one(x: Scalar) -> Scalar:
    """JAX takes the slope at 0 from the right. The sum turns -0 into 0."""
    return (x >= 0).select(x + 0, -x)


def clamp(low: Scalar, x: Scalar, high: Scalar) -> Scalar:
    return x.maximum(low).minimum(high)


def clamp_without_slope_at_ties(low: Scalar, x: Scalar, high: Scalar) -> Scalar:
    value = clamp(low.detached(), x.detached(), high.detached())
    value = ((x < low) & (low < high)).select(low, value)
    value = ((high < x) & low.equals(low)).select(high, value)
    return ((low < x) & (x < high)).select(x, value)


def select_case(which: Scalar, *cases: Scalar) -> Scalar:
    if which.kind == "b":
        return which.select(cases[-1], cases[0])
    result = cases[0]
    for number, case in enumerate(cases[1 : np.iinfo(which.dtype).max + 1], 1):
        result = (which >= number).select(case, result)
    return result


def total_order(x: Scalar) -> Scalar:
    """An integer in the order of the floats' bits, where -0 is below 0 and NaN is at the ends."""
    if x.kind != "f":
        return x
    bits = _as_integer(x, "i")
    return (bits < 0).select(bits ^ np.iinfo(bits.dtype).max, bits)


def high_product(a: Scalar, b: Scalar) -> Scalar:
    if _width(a) < 64:
        wide = np.dtype(f"{a.kind}8")
        return ((a.astype(wide) * b.astype(wide)) >> _width(a)).astype(a.dtype)
    x, y, half = a.astype(UINT64), b.astype(UINT64), 2**32 - 1
    first = (x >> 32) * (y & half) + (((x & half) * (y & half)) >> 32)
    second = (x & half) * (y >> 32) + (first & half)
    high = ((x >> 32) * (y >> 32) + (first >> 32) + (second >> 32)).astype(a.dtype)
    return high - (a < 0).select(b, 0) - (b < 0).select(a, 0) if a.kind == "i" else high


def reduce_precision(x: Scalar, exponent_bits: int, mantissa_bits: int) -> Scalar:
    """Rounds to even. What is too small for the exponent becomes 0, and too large infinite."""
    limits, bits = ml_dtypes.finfo(x.dtype), _as_integer(x, "u")
    sign = bits & (1 << (_width(x) - 1))
    size = bits ^ sign
    if (dropped := limits.nmant - mantissa_bits) > 0:
        size = ((size + ((size >> dropped) & 1) + (2 ** (dropped - 1) - 1)) >> dropped) << dropped
    if exponent_bits < limits.nexp:
        bias, reach = 2 ** (limits.nexp - 1) - 1, 2 ** (exponent_bits - 1) - 1
        exponent, infinity = size >> limits.nmant, (2 * bias + 1) << limits.nmant
        size = (exponent <= bias - reach).select(0, size)
        size = (exponent > bias + reach).select(infinity, size)
    return x.differs(x).select(x, (size | sign).cast("bitcast", x.dtype))


def elementary(x: Scalar, op: str) -> Scalar:
    return complex_formulas.apply(op, x) if x.kind == "c" else x.math(op)


def logistic(x: Scalar) -> Scalar:
    return 1 / (1 + elementary(-x, "exp")) if x.kind == "c" else formulas.logistic(x)


def exp2(x: Scalar) -> Scalar:
    return elementary(x * math.log(2), "exp") if x.kind == "c" else x.math("exp2")


def log2(x: Scalar) -> Scalar:
    return elementary(x, "log") / math.log(2) if x.kind == "c" else x.math("log2")


@computed_in(FLOAT64)
def exp2_less_one(x: Scalar) -> Scalar:
    return (abs(x) < 1).select((x * math.log(2)).math("expm1"), x.math("exp2") - 1)


@computed_in(FLOAT64)
def log2_of_one_more(x: Scalar) -> Scalar:
    return (abs(x) < 0.5).select(x.math("log1p") / math.log(2), (1 + x).math("log2"))


def _half_turns(x: Scalar) -> tuple[Scalar, Scalar]:
    """What is left of `x` beside the nearest integer, which is exact, and if that is even."""
    turns = x.math("roundeven")
    return x - turns, (turns * 0.5).math("floor").equals(turns * 0.5)


@computed_in(FLOAT32)
def sin_pi(x: Scalar) -> Scalar:
    rest, is_even = _half_turns(x)
    sine = (rest * math.pi).math("sin")
    return rest.equals(0).select(x * 0, is_even.select(sine, -sine))


@computed_in(FLOAT32)
def cos_pi(x: Scalar) -> Scalar:
    rest, is_even = _half_turns(x)
    cosine = ((0.5 - abs(rest)) * math.pi).math("sin")
    return is_even.select(cosine, 0 - cosine)


@computed_in(FLOAT32)
def tan_pi(x: Scalar) -> Scalar:
    return sin_pi(x) / cos_pi(x)


@computed_in(FLOAT64)
def in_half_turns(x: Scalar, *others: Scalar | str) -> Scalar:
    """An inverse trigonometric function over pi. The last argument is its op."""
    return x.math(str(others[-1]), *others[:-1]) / math.pi
