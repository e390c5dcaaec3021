"""Functions of each element. Their bodies are what the passes differentiate."""

import builtins
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from mlir_ad._core.array import Array, ArrayLike, Tracer, to_operand, type_of
from mlir_ad._ir import complex_formulas, formulas
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.types import BOOL, FLOAT16, FLOAT64, INT64, kind_of
from mlir_ad._primitives import integers
from mlir_ad._primitives.arguments import (
    as_result,
    at_least_float32,
    promote_args,
    promote_bits,
    promote_bounds,
    promote_compared,
    promote_inexact,
    promote_numeric,
    promote_terms,
    refuse_out,
    require_kind,
)
from mlir_ad._primitives.elementwise import convert, map_all, map_elements

Unary = Callable[[ArrayLike], Array]
Binary = Callable[[ArrayLike, ArrayLike], Array]
_ALL = "biufc"


def elementwise(
    name: str, doc: str, body: Any, prepare: Any = promote_args, kinds: str = _ALL, arity: int = 1
) -> Any:
    """An array function that applies `body` to the scalars of operands of the given `kinds`."""

    def unary(x: ArrayLike, /) -> Array:
        (x,) = prepare(x)
        require_kind(name, x, kinds)
        return map_elements(name, body, x)

    def binary(x1: ArrayLike, x2: ArrayLike, /) -> Array:
        x1, x2 = prepare(x1, x2)
        require_kind(name, x1, kinds)
        return map_elements(name, body, x1, x2)

    function: Any = unary if arity == 1 else binary
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _binary(
    name: str, doc: str, body: Any, prepare: Any = promote_args, kinds: str = _ALL
) -> Binary:
    return elementwise(name, doc, body, prepare, kinds, arity=2)


def _math(name: str, doc: str, op: str = "", kinds: str = "f") -> Unary:
    op = op or name

    def body(x: Scalar) -> Scalar:
        return complex_formulas.apply(op, x) if x.kind == "c" else x.math(op)

    return elementwise(name, doc, body, promote_inexact, kinds)


def _reducing(name: str, doc: str, body: Any, kinds: str) -> Binary:
    """A function whose result has the dtype of `x1`, though `x2` may be too large for that."""
    promoting = _binary(name, doc, body, promote_numeric, kinds)

    @functools.wraps(promoting)
    def function(x1: ArrayLike, x2: ArrayLike, /) -> Array:
        x1, x2 = to_operand(x1), to_operand(x2)
        is_wider = x1.dtype.itemsize < 8 and integers.may_not_fit(x2, x1.dtype)
        if is_wider and (isinstance(x2, Tracer) or x2.min() >= 0):
            return convert(promoting(convert(x1, INT64), x2), x1.dtype)
        return promoting(x1, x2)

    return function


def _rounding(name: str, doc: str, op: str) -> Unary:
    return elementwise(name, doc, lambda x: x.math(op) if x.kind == "f" else x, kinds="biuf")


def overflows_half(scale: Any, array: Any) -> bool:
    """Whether a Python number could turn into 0 or infinity in the dtype of a float16 array."""
    if array.dtype != FLOAT16 or scale.dtype.kind not in "iuf" or not type_of(scale).weak:
        return False
    if isinstance(scale, Tracer) or scale.ndim:
        return True
    limits = np.finfo(FLOAT16)
    return not float(limits.tiny) <= builtins.abs(float(scale)) <= float(limits.max)


def _scaling(name: str, doc: str, body: Any, prepare: Any) -> Binary:
    """A function whose result can fit float16 though a Python operand does not, as `x / 65536`."""
    promoting = _binary(name, doc, body, prepare)

    @functools.wraps(promoting)
    def function(x1: ArrayLike, x2: ArrayLike, /) -> Array:
        x1, x2 = to_operand(x1), to_operand(x2)
        if overflows_half(x2, x1) or overflows_half(x1, x2):
            return convert(promoting(at_least_float32(x1), at_least_float32(x2)), FLOAT16)
        return promoting(x1, x2)

    return function


_for_maximum = functools.partial(promote_bounds, True)
_for_minimum = functools.partial(promote_bounds, False)


def _integers_as_float64(x: ArrayLike) -> list[Any]:
    x = to_operand(x)
    return [convert(x, FLOAT64, type_of(x).weak) if x.dtype.kind in "biu" else x]


def _as_bools(*args: ArrayLike) -> list[Any]:
    return [convert(to_operand(x), BOOL) for x in args]


exp = _math("exp", "The exponential.", kinds="fc")
exp2 = _math("exp2", "2 to the power of `x`.")
expm1 = _math("expm1", "`exp(x) - 1`, accurate near 0.", kinds="fc")
log = _math("log", "The natural logarithm.", kinds="fc")
log2 = _math("log2", "The logarithm to base 2.")
log10 = _math("log10", "The logarithm to base 10.")
log1p = _math("log1p", "`log(1 + x)`, accurate near 0.", kinds="fc")
sqrt = _math("sqrt", "The square root.", kinds="fc")
rsqrt = _math("rsqrt", "`1 / sqrt(x)`.", kinds="fc")
cbrt = _math("cbrt", "The cube root.")
sin = _math("sin", "The sine.", kinds="fc")
cos = _math("cos", "The cosine.", kinds="fc")
tan = _math("tan", "The tangent.", kinds="fc")
sinh = _math("sinh", "The hyperbolic sine.", kinds="fc")
cosh = _math("cosh", "The hyperbolic cosine.", kinds="fc")
tanh = _math("tanh", "The hyperbolic tangent.", kinds="fc")
arcsin = _math("arcsin", "The inverse sine.", "asin")
arccos = _math("arccos", "The inverse cosine.", "acos")
arctan = _math("arctan", "The inverse tangent.", "atan")
arcsinh = _math("arcsinh", "The inverse hyperbolic sine.", "asinh")
arccosh = _math("arccosh", "The inverse hyperbolic cosine.", "acosh")
arctanh = _math("arctanh", "The inverse hyperbolic tangent.", "atanh")

floor = _rounding("floor", "Rounds down.", "floor")
ceil = _rounding("ceil", "Rounds up.", "ceil")
trunc = _rounding("trunc", "Rounds towards 0.", "trunc")
rint = elementwise(
    "rint",
    "Rounds to the nearest integer, and halves to the even one.",
    lambda x: x.math("roundeven"),
    _integers_as_float64,
    "f",
)

negative = elementwise("negative", "`-x`.", operator.neg, kinds="iufc")
absolute = elementwise("abs", "The magnitude. Its derivative at 0 is 0.", operator.abs)
fabs = elementwise("fabs", "The magnitude, as a float.", operator.abs, promote_inexact, "f")
sign = elementwise("sign", "-1, 0 or 1, and `x / abs(x)` if complex.", formulas.sign, kinds="iufc")
square = elementwise("square", "`x * x`.", lambda x: x * x, promote_numeric)
reciprocal = elementwise("reciprocal", "`1 / x`.", lambda x: 1 / x, promote_inexact)
sinc = elementwise("sinc", "`sin(pi x) / (pi x)`.", formulas.sinc, promote_inexact, "f")
deg2rad = elementwise(
    "deg2rad", "Degrees as radians.", lambda x: x * (math.pi / 180), promote_inexact
)
rad2deg = elementwise(
    "rad2deg", "Radians as degrees.", lambda x: x * (180 / math.pi), promote_inexact
)
real = elementwise("real", "The real part.", lambda x: x.real)
imag = elementwise("imag", "The imaginary part.", lambda x: x.imag)
angle = elementwise(
    "angle", "The phase.", lambda x: x.imag.math("atan2", x.real), _integers_as_float64
)
isnan = elementwise("isnan", "Whether an element is NaN.", lambda x: x.differs(x))
isinf = elementwise("isinf", "Whether an element is infinite.", formulas.is_infinite)
isfinite = elementwise(
    "isfinite", "Whether an element is neither infinite nor NaN.", formulas.is_finite
)
isposinf = elementwise(
    "isposinf", "`x == inf`.", lambda x: x.equals(math.inf), promote_inexact, "f"
)
isneginf = elementwise(
    "isneginf", "`x == -inf`.", lambda x: x.equals(-math.inf), promote_inexact, "f"
)
signbit = elementwise("signbit", "Whether the sign bit is set.", formulas.sign_bit, kinds="biuf")
logical_not = elementwise("logical_not", "`not x`.", operator.invert, _as_bools)
invert = elementwise("invert", "`~x`.", operator.invert, kinds="biu")

add = _binary("add", "`x1 + x2`.", operator.add, promote_terms)
subtract = _binary("subtract", "`x1 - x2`.", operator.sub, promote_terms, "iufc")
multiply = _scaling("multiply", "`x1 * x2`.", operator.mul, promote_args)
divide = _scaling("divide", "`x1 / x2`.", operator.truediv, promote_inexact)
floor_divide = _reducing("floor_divide", "`x1 // x2`.", formulas.floor_divide, "iuf")
remainder = _reducing("remainder", "`x1 % x2`, with the sign of `x2`.", formulas.remainder, "iuf")
fmod = _reducing(
    "fmod", "The remainder with the sign of `x1`.", formulas.truncated_remainder, "iuf"
)
maximum = _binary(
    "maximum", "The larger element, or NaN if either is.", Scalar.maximum, _for_maximum
)
minimum = _binary(
    "minimum", "The smaller element, or NaN if either is.", Scalar.minimum, _for_minimum
)
fmax = _binary(
    "fmax", "The larger element, ignoring a NaN.", formulas.maximum_of_numbers, _for_maximum
)
fmin = _binary(
    "fmin", "The smaller element, ignoring a NaN.", formulas.minimum_of_numbers, _for_minimum
)
arctan2 = _binary(
    "arctan2",
    "The angle of the point `(x2, x1)`.",
    lambda a, b: a.math("atan2", b),
    promote_inexact,
    "f",
)
copysign = _binary(
    "copysign",
    "`x1` with the sign of `x2`.",
    lambda a, b: a.math("copysign", b),
    promote_inexact,
    "f",
)
nextafter = _binary(
    "nextafter",
    "The next float after `x1`, towards `x2`.",
    formulas.next_after,
    promote_inexact,
    "f",
)
hypot = _binary(
    "hypot", "`sqrt(x1**2 + x2**2)`, without overflow.", formulas.hypot, promote_inexact, "f"
)
logaddexp = _binary(
    "logaddexp",
    "`log(exp(x1) + exp(x2))`, without overflow.",
    formulas.logaddexp,
    promote_inexact,
    "f",
)
heaviside = _binary(
    "heaviside",
    "0 below 0, `x2` at 0, and 1 above.",
    lambda x, at_zero: x.equals(0).select(at_zero, formulas.sign(x).maximum(0)),
    promote_inexact,
    "f",
)
float_power = _binary(
    "float_power", "`x1 ** x2` in floating point.", formulas.power, promote_inexact
)
strong_multiply = _binary(
    "multiply",
    "`x1 * x2`, but 0 if either is.",
    lambda a, b: a.apply("ad.scale", b),
    promote_inexact,
    "f",
)
strong_divide = _binary(
    "divide",
    "`x1 / x2`, but 0 if `x1` is.",
    lambda a, b: a.apply("ad.scale divide", b),
    promote_inexact,
    "f",
)

equal = _binary("equal", "`x1 == x2`.", Scalar.equals, promote_compared)
not_equal = _binary("not_equal", "`x1 != x2`.", Scalar.differs, promote_compared)
less = _binary("less", "`x1 < x2`.", operator.lt, promote_compared)
less_equal = _binary("less_equal", "`x1 <= x2`.", operator.le, promote_compared)
greater = _binary("greater", "`x1 > x2`.", operator.gt, promote_compared)
greater_equal = _binary("greater_equal", "`x1 >= x2`.", operator.ge, promote_compared)
logical_and = _binary("logical_and", "`x1 and x2`.", operator.and_, _as_bools)
logical_or = _binary("logical_or", "`x1 or x2`.", operator.or_, _as_bools)
logical_xor = _binary("logical_xor", "Whether exactly one is true.", operator.xor, _as_bools)
bitwise_and = _binary("bitwise_and", "`x1 & x2`.", operator.and_, promote_bits, "biu")
bitwise_or = _binary("bitwise_or", "`x1 | x2`.", operator.or_, promote_bits, "biu")
bitwise_xor = _binary("bitwise_xor", "`x1 ^ x2`.", operator.xor, promote_bits, "biu")
left_shift = _reducing("left_shift", "`x1 << x2`.", formulas.shift_left, "iu")
right_shift = _reducing("right_shift", "`x1 >> x2`.", formulas.shift_right, "iu")

#: Up to here, a power is a few products, which are faster than `pow` and about as accurate.
_LARGEST_UNROLLED_EXPONENT = 8
#: A complex `pow` goes through an angle, which loses a small part beside the negative real axis.
_LARGEST_COMPLEX_EXPONENT = 100


def power(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 ** x2`."""
    is_integer = isinstance(x2, int | np.integer) and not isinstance(x2, bool)
    if is_integer or (type(x2) is float and x2.is_integer()):
        (x,) = promote_numeric(x1) if is_integer else promote_args(x1, x2)[:1]
        if x.dtype.kind in "iu" and x2 < 0:
            raise TypeError(f"an integer has no negative power such as {x2}; convert it to float")
        limit = _LARGEST_COMPLEX_EXPONENT if x.dtype.kind == "c" else _LARGEST_UNROLLED_EXPONENT
        if x.dtype.kind in "iu" or builtins.abs(int(x2)) <= limit:
            return map_all("power", formulas.constant_power, [x], int(x2))[0]
        if x.dtype.itemsize == 2:
            # The exponent would lose its last digits, and with them the result's sign.
            return convert(power(at_least_float32(x), x2), x.dtype, type_of(x).weak)
    return map_elements("power", formulas.power, *promote_numeric(x1, x2))


def positive(x: ArrayLike, /) -> Array:
    """`+x`."""
    return as_result(to_operand(x))


def conjugate(x: ArrayLike, /) -> Array:
    """The complex conjugate."""
    x = to_operand(x)
    return map_elements("conjugate", formulas.conjugate, x) if x.dtype.kind == "c" else as_result(x)


def divmod(x1: ArrayLike, x2: ArrayLike, /) -> tuple[Array, Array]:
    """`x1 // x2` and `x1 % x2`."""
    return floor_divide(x1, x2), remainder(x1, x2)


def round(a: ArrayLike, decimals: int = 0, out: None = None) -> Array:
    """Rounds to a number of decimals, and halves to the even digit."""
    refuse_out("round", out)
    a = to_operand(a)
    if a.dtype.kind not in "biu":
        require_kind("round", a, "f")
        decimals = operator.index(decimals)
        return (
            map_all("round", formulas.round_to_decimals, [a], decimals)[0] if decimals else rint(a)
        )
    if decimals < 0:
        raise NotImplementedError("round takes no negative decimals for integers")
    return as_result(a)


def where(condition: ArrayLike, x: ArrayLike = None, y: ArrayLike = None, /) -> Any:
    """`x` where the condition holds, and `y` elsewhere. The other has no say in a derivative."""
    if x is None and y is None:
        from mlir_ad._numpy.searching import nonzero

        return nonzero(condition)
    if x is None or y is None:
        raise ValueError("where takes both of x and y, or neither")
    return map_elements("where", Scalar.select, *_as_bools(condition), *promote_args(x, y))


def select(condlist: Any, choicelist: Any, default: ArrayLike = 0) -> Array:
    """For each element, the choice of the first condition that holds."""
    result, *choices = promote_args(default, *choicelist)
    for condition, choice in reversed([*zip(condlist, choices, strict=True)]):
        result = where(condition, choice, result)
    return result


def clip(arr: ArrayLike, /, min: ArrayLike = None, max: ArrayLike = None) -> Array:
    """Limits the elements to a range. None leaves a side open."""
    arr = positive(arr) if min is None else maximum(min, arr)
    return arr if max is None else minimum(max, arr)


def nan_to_num(
    x: ArrayLike,
    copy: bool = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike = None,
    neginf: ArrayLike = None,
) -> Array:
    """Replaces NaN, and infinities by default with the largest finite values."""
    from mlir_ad._numpy.dtypes import finfo

    x = to_operand(x)
    require_kind("nan_to_num", x, "biuf")
    if kind_of(x.dtype) != "f":
        return as_result(x)
    limit = finfo(x.dtype).max
    tests = [isnan(x), isposinf(x), isneginf(x)]
    values = [nan, limit if posinf is None else posinf, -limit if neginf is None else neginf]
    return select(tests, [convert(to_operand(value), x.dtype) for value in values], x)


def isclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-05,
    atol: ArrayLike = 1e-08,
    equal_nan: bool = False,
) -> Array:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`."""
    a, b = map(at_least_float32, promote_inexact(a, b))
    close = (absolute(subtract(a, b)) <= atol + rtol * absolute(b)) & isfinite(b) | equal(a, b)
    return close | (isnan(a) & isnan(b)) if equal_nan else close


def squared_magnitude(x: Any) -> Array:
    """It takes no root, and so has a second derivative at a complex 0 too."""
    return square(real(x)) + square(imag(x)) if x.dtype.kind == "c" else square(x)
