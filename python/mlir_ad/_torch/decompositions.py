"""Ops written with other ops, where PyTorch has no such form, or one that differs from the op.

A decomposition may leave out the last results, if only PyTorch's own backward pass reads them.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.functional import linear

aten = torch.ops.aten

OUR_DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {}


def _decomposes(*ops: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def enter(function: Callable[..., Any]) -> Callable[..., Any]:
        OUR_DECOMPOSITIONS.update(dict.fromkeys(ops, function))
        return function

    return enter


@_decomposes(aten.native_dropout.default)
def _dropout(x: Any, p: Any, train: bool | None) -> tuple[Any, Any]:
    if train is False:
        return x, torch.ones_like(x, dtype=torch.bool)
    mask = torch.empty_like(x, dtype=torch.bool).bernoulli_(1 - p)
    return x * mask * (0 if p == 1 else 1 / (1 - p)), mask


@_decomposes(aten.bernoulli.default)
def _bernoulli(p: Any, *, generator: Any = None) -> Any:
    dtype = torch.promote_types(p.dtype, torch.float32)
    return torch.empty(p.shape, dtype=dtype).uniform_(generator=generator) < p


@_decomposes(aten.bernoulli.Tensor)
def _bernoulli_like(x: Any, p: Any, *, generator: Any = None) -> Any:
    return _bernoulli(p.expand(x.shape), generator=generator)


@_decomposes(aten.native_batch_norm.default, aten._native_batch_norm_legit.default)
def _batch_norm(
    x: Any, weight: Any, bias: Any, mean: Any, variance: Any, train: bool, momentum: Any, eps: Any
) -> tuple[Any, ...]:
    if not train:
        normalize = aten._native_batch_norm_legit_no_training
        return tuple(normalize(x, weight, bias, mean, variance, momentum, eps))
    *results, new_mean, new_variance = aten._native_batch_norm_legit_functional(
        x, weight, bias, *_statistics_or_zeros(x, mean, variance), True, momentum, eps
    )
    for running, new in (mean, new_mean), (variance, new_variance):
        if running is not None:
            running.copy_(new.detach())
    return tuple(results)


def _statistics_or_zeros(x: Any, *statistics: Any) -> list[Any]:
    return [x.new_zeros(x.shape[1]) if s is None else s for s in statistics]


@_decomposes(aten._native_batch_norm_legit.no_stats)
def _batch_norm_without_statistics(x: Any, weight: Any, bias: Any, *rest: Any) -> tuple[Any, ...]:
    return _batch_norm(x, weight, bias, None, None, *rest)


@_decomposes(aten.normal.Tensor_Tensor, aten.normal.Tensor_float, aten.normal.float_Tensor)
def _normal(mean: Any, std: Any = 1.0, *, generator: Any = None) -> Any:
    """Unlike `rsample`, this has a gradient of 0."""
    like = mean + std
    noise = torch.empty(like.shape, dtype=like.dtype).normal_(generator=generator)
    return like.clone().copy_((noise * std + mean).detach())


@_decomposes(aten.adaptive_max_pool2d.default, aten.adaptive_max_pool3d.default)
def _adaptive_max_pool(x: Any, output_size: list[int]) -> tuple[Any, Any]:
    """From the last axis to the first, so that the first of the elements that tie wins."""
    index, stride = torch.zeros_like(x, dtype=torch.int64), 1
    for axis, count in zip(range(x.ndim - 1, -1, -1), output_size[::-1], strict=False):
        length, ones = x.shape[axis], [1] * (x.ndim - axis - 1)
        starts = torch.arange(count) * length // count
        lasts = (torch.arange(1, count + 1) * length - 1) // count
        places = (starts[:, None] + torch.arange(length // count + 2)).minimum(lasts[:, None])
        index = index + torch.arange(length).view(-1, *ones) * stride
        key = (*[slice(None)] * axis, places)
        x, best = x[key].max(axis + 1)
        index, stride = index[key].gather(axis + 1, best.unsqueeze(axis + 1)), stride * length
        index = index.squeeze(axis + 1)
    return x, index


@_decomposes(aten.addbmm.default)
def _addbmm(x: Any, first: Any, second: Any, **factors: Any) -> Any:
    return torch.addmm(x, first.transpose(0, 1).flatten(1), second.flatten(0, 1), **factors)


@_decomposes(aten.masked_scatter.default)
def _masked_scatter(x: Any, mask: Any, source: Any) -> Any:
    x, mask = torch.broadcast_tensors(x, mask)
    places = (mask.flatten().cumsum(0) - 1).clamp(min=0).view(x.shape)
    return torch.where(mask, source.flatten()[places], x)


@_decomposes(aten.index_fill.int_Scalar, aten.index_fill.int_Tensor)
def _index_fill(x: Any, dim: int, index: Any, value: Any) -> Any:
    """A position that is given twice counts once in the gradient of `value`."""
    rows = torch.atleast_1d(x)
    mask = torch.zeros(rows.shape[dim], dtype=torch.bool)
    mask = mask.index_put([index], torch.ones((), dtype=torch.bool))
    spread = mask.view(-1, *[1] * (rows.ndim - 1 - dim % rows.ndim))
    return rows.masked_fill(spread, value).view(x.shape)


@_decomposes(aten.kthvalue.default)
def _kthvalue(x: Any, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Any, ...]:
    chosen = (a.narrow(dim, k - 1, 1) if x.ndim else a for a in x.sort(dim=dim, stable=True))
    return tuple(a if keepdim else a.squeeze(dim) for a in chosen)


@_decomposes(aten._cdist_forward.default)
def _distances(x: Any, y: Any, p: float, compute_mode: int | None) -> Any:
    return torch.linalg.vector_norm(x.unsqueeze(-2) - y.unsqueeze(-3), p, -1)


@_decomposes(aten._pdist_forward.default)
def _distances_of_pairs(x: Any, p: float = 2) -> Any:
    first, second = torch.triu_indices(len(x), len(x), 1)
    return torch.linalg.vector_norm(x[first] - x[second], p, -1)


@_decomposes(aten._embedding_bag.default, aten._embedding_bag_forward_only.default)
def _embedding_bag(
    weight: Any,
    indices: Any,
    offsets: Any,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Any = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> Any:
    """The modes are sum, mean and maximum."""
    if scale_grad_by_freq or sparse or mode == 2:
        return NotImplemented
    places = torch.arange(indices.shape[0], dtype=offsets.dtype)
    bags = torch.bucketize(places, offsets, right=True) - 1
    counts = indices != padding_idx
    rows = torch.where(counts[:, None], aten.embedding(weight, indices), 0)
    rows = rows if per_sample_weights is None else rows * per_sample_weights[:, None]
    totals = weight.new_zeros(offsets.shape[0], weight.shape[1]).index_add(0, bags, rows)
    if mode == 1:
        sizes = bags.new_zeros(offsets.shape).index_add(0, bags, counts.long())
        totals = totals / sizes.clamp(min=1)[:, None]
    return totals[:-1] if include_last_offset else totals


@_decomposes(aten._native_multi_head_attention.default)
def _multi_head_attention(
    query: Any,
    key: Any,
    value: Any,
    width: int,
    heads: int,
    in_weight: Any,
    in_bias: Any,
    out_weight: Any,
    out_bias: Any,
    mask: Any = None,
    need_weights: bool = True,
    averages_weights: bool = True,
    mask_type: int | None = None,
) -> Any:
    """What `nn.MultiheadAttention` calls for inference. A mask of type 1 marks padding."""
    parts = zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True)
    q, k, v = (linear(*part).unflatten(2, (heads, -1)).transpose(1, 2) for part in parts)
    scores = (q * (width // heads) ** -0.5) @ k.mT
    if mask is not None:
        hidden = mask[:, None, None] if mask_type == 1 else mask
        scores = scores.masked_fill(hidden.bool(), -math.inf)
    weights = scores.softmax(-1)
    result = linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return result
    return result, weights.mean(1) if averages_weights else weights


@_decomposes(aten._transformer_encoder_layer_fwd.default)
def _encoder_layer(x: Any, width: int, heads: int, *rest: Any) -> Any:
    """What `nn.TransformerEncoderLayer` calls for inference."""
    attention, (uses_gelu, normalizes_first, eps), norms = rest[:4], rest[4:7], rest[7:11]
    first, second, (mask, mask_type) = rest[11:13], rest[13:15], (*rest[15:], None, None)[:2]

    def attend(x: Any) -> Any:
        arguments = width, heads, *attention, mask, False, False, mask_type
        return _multi_head_attention(x, x, x, *arguments)

    def feed_forward(x: Any) -> Any:
        return linear((aten.gelu if uses_gelu else aten.relu)(linear(x, *first)), *second)

    for block, norm in (attend, norms[:2]), (feed_forward, norms[2:]):
        if normalizes_first:
            x = x + block(aten.layer_norm(x, [width], *norm, eps))
        else:
            x = aten.layer_norm(x + block(x), [width], *norm, eps)
    return x
