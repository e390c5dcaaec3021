"""Activations. At a kink each takes the side that PyTorch's backward formula does."""

import math
from typing import Any

from mlir_ad._ir import formulas
from mlir_ad._ir.scalar import Scalar
from mlir_ad._torch.rules.common import apply, scalar_rule
from mlir_ad._torch.storage_order import pointwise
from mlir_ad._torch.table import Cost, Site, rule

scalar_rule("relu")(lambda x: (x <= 0).select(0, x))
scalar_rule("threshold")(lambda x, threshold, value: (x <= threshold).select(value, x))
scalar_rule("leaky_relu")(lambda x, negative_slope: (x > 0).select(x, x * negative_slope))
scalar_rule("_prelu_kernel")(lambda x, weight: (x > 0).select(x, x * weight))
scalar_rule("silu")(lambda x: x * formulas.logistic(x))
scalar_rule("mish")(lambda x: x * _softplus(x, x.like(1), x.like(20)).math("tanh"))
scalar_rule("hardswish")(lambda x: x * _hardsigmoid(x))
scalar_rule("celu")(lambda x, alpha: _elu(x, alpha, x.like(1), 1 / alpha))


@scalar_rule("hardtanh")
def _hardtanh(x: Scalar, min_val: Scalar, max_val: Scalar) -> Scalar:
    return (x >= max_val).select(max_val, (x <= min_val).select(min_val, x))


@scalar_rule("hardsigmoid")
def _hardsigmoid(x: Scalar) -> Scalar:
    return (x <= -3).select(0, (x >= 3).select(1, (x + 3) * (1 / 6)))


@scalar_rule("elu")
def _elu(x: Scalar, alpha: Scalar, scale: Scalar, input_scale: Scalar) -> Scalar:
    below = ((x > 0).select(0, x) * input_scale).math("expm1")
    return (x > 0).select(x * scale, below * (alpha * scale))


@scalar_rule("softplus")
def _softplus(x: Scalar, beta: Scalar, threshold: Scalar) -> Scalar:
    is_linear = x * beta > threshold
    return is_linear.select(x, is_linear.select(0, x * beta).math("exp").math("log1p") / beta)


def _gelu_by_erf(x: Scalar) -> Scalar:
    return x * ((x * math.sqrt(0.5)).math("erf") * 0.5 + 0.5)


def _gelu_by_tanh(x: Scalar) -> Scalar:
    # (1 + tanh(u)) / 2 is the logistic function of 2u, which is cheaper.
    scale = 2 * math.sqrt(2 / math.pi)
    return x * formulas.logistic(x * (x * x * (0.044715 * scale) + scale))


@rule("gelu", Cost.CHEAP)
def _gelu(site: Site, x: Any, approximate: str) -> Any:
    return pointwise({"none": _gelu_by_erf, "tanh": _gelu_by_tanh}[approximate], x)


@rule("log_sigmoid_forward", Cost.CHEAP)
def _log_sigmoid(site: Site, x: Any) -> list[Any]:
    return [apply(lambda x, zero: -formulas.logaddexp(-x, zero), x, 0), None]
