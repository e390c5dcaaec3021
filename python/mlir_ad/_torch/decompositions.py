"""Ops written with other ops, where PyTorch's own form differs from what it runs eagerly."""

from collections.abc import Callable
from typing import Any

import torch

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
