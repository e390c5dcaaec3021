"""Reductions over segments, as in `jax.ops`."""

from typing import Any

import numpy as np

from mlir_ad import numpy as xp
from mlir_ad._core.array import Array, ArrayLike, Tracer
from mlir_ad._ir.errors import ConcretizationTypeError
from mlir_ad._ir.sizes import shapes_may_agree
from mlir_ad._primitives import reduction
from mlir_ad._primitives.arguments import require_kind
from mlir_ad._primitives.elementwise import ShapeError

__all__ = ["segment_max", "segment_min", "segment_prod", "segment_sum"]


def _reduce(how: str, data: ArrayLike, ids: ArrayLike, count: Any, hints: dict[str, bool]) -> Array:
    data, ids = xp.asarray(data), xp.asarray(ids)
    require_kind("a segment reduction", ids, "iu")
    if not shapes_may_agree(ids.shape, data.shape[: ids.ndim]):
        raise ShapeError(f"segment ids of shape {ids.shape} do not fit data of shape {data.shape}")
    if count is None and isinstance(ids, Tracer):
        raise ConcretizationTypeError("the segment ids are traced, so pass `num_segments`")
    if count is None:
        count = max(0, int(np.max(ids)) + 1) if ids.size else 0
    identity = reduction.identity({"add": "sum", "multiply": "prod"}.get(how, how), data.dtype)
    start = xp.full((count, *data.shape[ids.ndim :]), identity, data.dtype)
    # An index would count from the end.
    ids = xp.where(ids < 0, count, ids.astype(np.int64))
    return getattr(start.at[ids], how)(data, **hints)


def segment_sum(
    data: ArrayLike, segment_ids: ArrayLike, num_segments: int | None = None, **hints: bool
) -> Array:
    """The sum of the rows that have each id. Ids outside `range(num_segments)` are dropped."""
    return _reduce("add", data, segment_ids, num_segments, hints)


def segment_prod(
    data: ArrayLike, segment_ids: ArrayLike, num_segments: int | None = None, **hints: bool
) -> Array:
    """The product of the rows that have each id. Ids outside `range(num_segments)` are dropped."""
    return _reduce("multiply", data, segment_ids, num_segments, hints)


def segment_min(
    data: ArrayLike, segment_ids: ArrayLike, num_segments: int | None = None, **hints: bool
) -> Array:
    """The minimum of the rows that have each id. Ids outside `range(num_segments)` are dropped."""
    return _reduce("min", data, segment_ids, num_segments, hints)


def segment_max(
    data: ArrayLike, segment_ids: ArrayLike, num_segments: int | None = None, **hints: bool
) -> Array:
    """The maximum of the rows that have each id. Ids outside `range(num_segments)` are dropped."""
    return _reduce("max", data, segment_ids, num_segments, hints)
