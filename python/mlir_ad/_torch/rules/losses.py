"""The losses whose decompositions would be slow, or would have another slope."""

import operator
from typing import Any

from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.types import INT64
from mlir_ad._primitives import indexing
from mlir_ad._torch.derivatives import detach, with_value
from mlir_ad._torch.rules.common import apply, as_array, mean, positions, require, where, with_size
from mlir_ad._torch.storage_order import pointwise, reduce, reshape
from mlir_ad._torch.table import Site, rule

_NONE, _MEAN = 0, 1


@rule("nll_loss_forward nll_loss2d_forward", linear_in="x")
def _nll_loss(
    site: Site, x: Any, target: Any, weight: Any, reduction: int, ignore_index: Any
) -> list[Any]:
    axis = min(1, x.ndim - 1)
    labels = reshape(as_array(target, INT64), with_size(x.shape, axis, 1))
    counts = apply(lambda label, ignored: label.differs(ignored), labels, ignore_index)
    is_class = apply(lambda label, n: (label >= 0) & (label < n), labels, x.shape[axis])
    require(
        site, pointwise(lambda a, b: a | ~b, is_class, counts), "index out of range in nll_loss"
    )
    weights = as_array(counts, x.dtype)
    if weight is not None:
        everywhere = tuple(range(labels.ndim))
        weights = where(counts, indexing.gather(weight, [labels], (everywhere,), labels.shape), 0)
    # A comparison fuses with the softmax in both passes, where a gather's scatter would not.
    is_label = pointwise(
        lambda i, label, a: i.equals(label) & a, positions(x, axis), labels, counts
    )
    picked = reduce("sum", where(is_label, x, 0), [axis])
    losses = pointwise(lambda a, w: -a * w, picked, weights)
    if reduction == _NONE:
        total_weight = weights if x.ndim == 1 else as_array(0, x.dtype)
        return [reshape(losses, site.result.shape), reshape(total_weight, ())]
    total, total_weight = (
        reduce("sum", a, range(x.ndim), keepdim=False) for a in (losses, weights)
    )
    return [
        apply(operator.truediv, total, total_weight) if reduction == _MEAN else total,
        total_weight,
    ]


@rule("binary_cross_entropy")
def _binary_cross_entropy(site: Site, x: Any, target: Any, weight: Any, reduction: int) -> Any:
    """PyTorch bounds the logarithms and the slope, each in its own way."""

    def loss(p: Scalar, t: Scalar) -> Scalar:
        return (t - 1) * (-p).math("log1p").maximum(-100) - t * p.math("log").maximum(-100)

    def linearized(p: Scalar, t: Scalar, at: Scalar, wanted: Scalar) -> Scalar:
        slope = (at - wanted) / ((1 - at) * at).maximum(1e-12)
        return p * slope + t * ((-at).math("log1p") - at.math("log"))

    require(site, pointwise(lambda p: (p >= 0) & (p <= 1), x), "a probability is outside [0, 1]")
    losses = apply(loss, x, target)
    if site.translator.is_backward:
        losses = with_value(apply(linearized, x, target, detach(x), detach(target)), losses)
    losses = losses if weight is None else apply(operator.mul, losses, weight)
    if reduction == _NONE:
        return losses
    axes = [*range(x.ndim)]
    return reshape(mean(losses, axes) if reduction == _MEAN else reduce("sum", losses, axes), ())
