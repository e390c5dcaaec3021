"""Complex functions from real ones, where MLIR's lose the digits of the smaller part.

A complex-step derivative is just that part.
"""

from mlir_ad._ir.formulas import hypot, is_finite, scale_for_squares
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.types import COMPLEX128

#: Beyond this, `cosh` and `sinh` are half an exponential, which soon overflows.
_LARGE = 700


def _hyperbolic(x: Scalar, with_cosh: Scalar, with_sinh: Scalar) -> tuple[Scalar, Scalar]:
    """`with_cosh * cosh(x)` and `with_sinh * sinh(x)`, which can be finite though `cosh` is not."""
    fixed = x.detached()
    is_large = abs(fixed) > _LARGE
    bounded = is_large.select(x.like(_LARGE).math("copysign", fixed), x)
    excess = is_large.select((fixed < 0).select(-x, x) - _LARGE, 0)
    growth = (excess * 0.5).math("exp")

    def scaled(factor: Scalar, op: str) -> Scalar:
        product = factor * bounded.math(op)
        is_lost = factor.equals(0) & ~is_finite(growth)
        return is_lost.select(product, product * growth * growth)

    return scaled(with_cosh, "cosh"), scaled(with_sinh, "sinh")


def _sin(x: Scalar, y: Scalar) -> tuple[Scalar, Scalar]:
    return _hyperbolic(y, x.math("sin"), x.math("cos"))


def _cos(x: Scalar, y: Scalar) -> tuple[Scalar, Scalar]:
    return _hyperbolic(y, x.math("cos"), -x.math("sin"))


def _sinh(x: Scalar, y: Scalar) -> tuple[Scalar, ...]:
    return _sin(y, x)[::-1]


def _cosh(x: Scalar, y: Scalar) -> tuple[Scalar, Scalar]:
    return _hyperbolic(x, y.math("cos"), y.math("sin"))


def _sqrt(x: Scalar, y: Scalar) -> tuple[Scalar, Scalar]:
    scale = scale_for_squares(abs(x).maximum(abs(y)))
    total = abs(x * scale) + hypot(x * scale, y * scale)
    larger = (total * 0.5).math("sqrt") / scale.math("sqrt")
    smaller = abs(y) / (2 * larger)
    return (x < 0).select(smaller, larger), (x < 0).select(larger, smaller).math("copysign", y)


def _rsqrt(x: Scalar, y: Scalar) -> tuple[Scalar, Scalar]:
    real, imag = _sqrt(x, y)
    length = hypot(real, imag)
    return real / length / length, -imag / length / length


def _log(x: Scalar, y: Scalar) -> tuple[Scalar, Scalar]:
    larger, smaller = abs(x).maximum(abs(y)), abs(x).minimum(abs(y))
    near = ((larger - 1) * (larger + 1) + smaller * smaller).math("log1p") * 0.5
    ratio = smaller / larger
    far = larger.math("log") + (ratio * ratio).math("log1p") * 0.5
    return ((larger > 0.5) & (larger < 2)).select(near, far), y.math("atan2", x)


def _log1p(x: Scalar, y: Scalar) -> tuple[Scalar, Scalar]:
    far, angle = _log(1 + x, y)
    near = (x * (2 + x) + y * y).math("log1p") * 0.5
    return (abs(x).maximum(abs(y)) < 0.5).select(near, far), angle


def _expm1(x: Scalar, y: Scalar) -> tuple[Scalar, Scalar]:
    power, sine = x.with_imag(y).math("exp"), (y * 0.5).math("sin")
    near = x.math("expm1") * y.math("cos") - 2 * sine * sine
    return (abs(x) < 1).select(near, power.real - 1), power.imag


def _tanh(x: Scalar, y: Scalar) -> tuple[Scalar, Scalar]:
    """The denominator is a sum of squares, so it does not cancel beside a pole."""
    sinh, cos = x.math("sinh"), y.math("cos")
    denominator = sinh * sinh + cos * cos
    real = (abs(x) > 20).select(x.math("tanh"), sinh * x.math("cosh") / denominator)
    return real, y.math("sin") * cos / denominator


def _tan(x: Scalar, y: Scalar) -> tuple[Scalar, ...]:
    return _tanh(y, x)[::-1]


#: These are differentiated as they stand.
_SMOOTH = {"sin": _sin, "cos": _cos, "sinh": _sinh, "cosh": _cosh}
#: These give the value only. MLIR's op gives the derivative, and the value at poles and infinities.
_VALUES = {
    "sqrt": _sqrt,
    "rsqrt": _rsqrt,
    "log": _log,
    "log1p": _log1p,
    "expm1": _expm1,
    "tan": _tan,
    "tanh": _tanh,
}


def _from_mlir(op: str, z: Scalar) -> Scalar:
    if op == "expm1":
        # Its `expm1` overflows in both parts as soon as the modulus does.
        is_large = z.real.detached() > 1
        large, small = is_large.select(z, 0), is_large.select(0, z)
        return is_large.select(large.math("exp") - 1, small.math("expm1"))
    if op != "log1p":
        return z.math(op)
    # Its `log1p` has a pole wherever the square of `1 + z` underflows.
    is_near_pole = z.real.detached() < -0.5
    shifted = is_near_pole.select((z.real + 1).with_imag(z.imag), 1)
    return is_near_pole.select(shifted.math("log"), is_near_pole.select(0, z).math("log1p"))


def _evaluate(op: str, z: Scalar) -> Scalar:
    if op in _SMOOTH:
        return Scalar.with_imag(*_SMOOTH[op](z.real, z.imag))
    rough = _from_mlir(op, z)
    if op not in _VALUES:
        return rough
    value = Scalar.with_imag(*_VALUES[op](z.real.detached(), z.imag.detached()))
    # Subtracting this zero keeps the sign of a zero part.
    refined = value - (rough.detached() - rough)
    return is_finite(refined.detached()).select(refined, rough)


def apply(op: str, z: Scalar) -> Scalar:
    """The function that MLIR calls `op`."""
    return _evaluate(op, z.astype(COMPLEX128)).astype(z.dtype)
