"""Softmax, and the layers that normalize. The backward pass reads their statistics."""

import math
import operator
from typing import Any

from mlir_ad._ir import formulas
from mlir_ad._ir.sizes import Shape
from mlir_ad._torch.derivatives import detach
from mlir_ad._torch.rules.common import apply, as_array, axes_of, mean, widened, with_size
from mlir_ad._torch.rules.reductions import finite_maximum
from mlir_ad._torch.storage_order import pointwise, reduce, reshape
from mlir_ad._torch.table import Cost, Site, rule


def softmax(site: Site, x: Any, axes: list[int], allows_empty_rows: bool) -> Any:
    """With `allows_empty_rows`, a row that is all minus infinity gives zeros and not NaN."""
    shift = (
        finite_maximum(site, x, axes)
        if allows_empty_rows
        else site.keep(reduce("max", detach(x), axes))
    )
    weights = pointwise(lambda a, m: (a - m).math("exp"), x, shift)
    total = site.keep(reduce("sum", weights, axes))
    scale = pointwise(lambda s: 1 / formulas.positive(s.equals(0).select(1, s)), total)
    return pointwise(operator.mul, weights, scale)


@rule("_softmax _safe_softmax", Cost.CHEAP)
def _softmax(site: Site, x: Any, dim: int, half_to_float: bool = False) -> Any:
    x = as_array(x, widened(site.result.dtype))
    return softmax(site, x, axes_of(dim, x), site.step.name == "_safe_softmax")


@rule("_log_softmax", Cost.CHEAP)
def _log_softmax(site: Site, x: Any, dim: int, half_to_float: bool) -> Any:
    axes = axes_of(dim, x)
    shifted = pointwise(operator.sub, x, site.keep(reduce("max", detach(x), axes)))
    total = site.keep(reduce("sum", pointwise(lambda a: a.math("exp"), shifted), axes))
    logarithm = pointwise(lambda s: formulas.positive(s).math("log"), total)
    return pointwise(operator.sub, shifted, logarithm)


def _moments(site: Site, x: Any, axes: list[int]) -> tuple[Any, Any]:
    """The variance is least at the mean, so its slope in the mean is 0."""
    centre = site.keep(mean(x, axes))
    squares = pointwise(lambda a, m: (a - m) * (a - m), x, detach(centre))
    return centre, site.keep(mean(squares, axes))


def _inverse_deviation(variance: Any, eps: Any) -> Any:
    return apply(lambda v, e: (v + e).math("rsqrt"), variance, eps)


def _normalize(x: Any, centre: Any, scale: Any, bias: Any) -> Any:
    scaled = apply(lambda a, m, s: (a - m) * s, x, centre, scale)
    return scaled if bias is None else apply(operator.add, scaled, bias)


def _reshaped(shape: Shape, *parameters: Any) -> list[Any]:
    return [None if x is None else reshape(x, shape) for x in parameters]


def _times(x: Any, weight: Any) -> Any:
    return x if weight is None else apply(operator.mul, x, weight)


def _statistics(site: Site, *arrays: Any) -> list[Any]:
    return [reshape(x, type.shape) for x, type in zip(arrays, site.results[1:], strict=True)]


@rule("native_layer_norm", Cost.CHEAP)
def _layer_norm(site: Site, x: Any, normalized_shape: Any, weight: Any, bias: Any, eps: Any) -> Any:
    centre, variance = _moments(site, x, [*range(x.ndim - len(normalized_shape), x.ndim)])
    scale = _inverse_deviation(variance, eps)
    result = _times(_normalize(x, centre, scale, None), weight)
    result = result if bias is None else apply(operator.add, result, bias)
    return [result, *_statistics(site, centre, scale)]


@rule("native_group_norm", Cost.CHEAP)
def _group_norm(
    site: Site, x: Any, weight: Any, bias: Any, N: Any, C: Any, HxW: Any, group: int, eps: Any
) -> Any:
    grouped = reshape(x, (N, group, C // group, *x.shape[2:]))
    weight, bias = _reshaped((group, C // group, *[1] * (x.ndim - 2)), weight, bias)
    centre, variance = _moments(site, grouped, [*range(2, grouped.ndim)])
    scale = _inverse_deviation(variance, eps)
    result = _normalize(grouped, centre, _times(scale, weight), bias)
    return [reshape(result, x.shape), *_statistics(site, centre, scale)]


def _per_channel(x: Any, *parameters: Any) -> list[Any]:
    return _reshaped(with_size((1,) * x.ndim, 1, x.shape[1]), *parameters)


@rule("_native_batch_norm_legit_no_training", Cost.CHEAP)
def _batch_norm_by_running_statistics(
    site: Site,
    x: Any,
    weight: Any,
    bias: Any,
    running_mean: Any,
    running_var: Any,
    momentum: Any,
    eps: Any,
) -> Any:
    weight, bias, centre, variance = _per_channel(x, weight, bias, running_mean, running_var)
    scale = _times(_inverse_deviation(detach(variance), eps), weight)
    return [_normalize(x, detach(centre), scale, bias), None, None]


@rule("_native_batch_norm_legit_functional", Cost.CHEAP)
def _batch_norm(
    site: Site,
    x: Any,
    weight: Any,
    bias: Any,
    running_mean: Any,
    running_var: Any,
    training: bool,
    momentum: Any,
    eps: Any,
) -> Any:
    if not training:
        raise NotImplementedError("it is not training")
    axes = [0, *range(2, x.ndim)]
    weight, bias, running_mean, running_var = _per_channel(
        x, weight, bias, running_mean, running_var
    )
    centre, variance = _moments(site, x, axes)
    scale = _inverse_deviation(variance, eps)
    count = math.prod(x.shape[axis] for axis in axes)
    unbiased = apply(lambda v, n: v * (n / (n - 1)), variance, count)
    running = (
        apply(lambda new, old, share: share * new + (1 - share) * old, new, old, momentum)
        for new, old in ((centre, running_mean), (unbiased, running_var))
    )
    result = _normalize(x, centre, _times(scale, weight), bias)
    return [result, *_statistics(site, centre, scale, *running)]
