"""Reads and writes at positions that a tensor holds. A position out of range fails the call."""

import itertools
import operator
from typing import Any

import numpy as np

from mlir_ad import numpy as xp
from mlir_ad._core.array import type_of
from mlir_ad._ir.sizes import Shape, is_empty
from mlir_ad._ir.types import INT64, is_inexact
from mlir_ad._primitives import indexing, layout
from mlir_ad._primitives.elementwise import broadcast_access
from mlir_ad._primitives.indexing import Span
from mlir_ad._primitives.reduction import identity
from mlir_ad._torch.derivatives import detach, with_value
from mlir_ad._torch.rules.common import apply, as_array, axis_of, require_in_range, where
from mlir_ad._torch.storage_order import (
    broadcast,
    from_storage,
    pointwise,
    reshape,
    storage_of,
)
from mlir_ad._torch.table import Site, rule


def _at_least_1d(x: Any) -> Any:
    return x if x.ndim else reshape(x, (1,))


def _along(index: Any, axis: int) -> Any:
    """The sources of an element of `index`, which gives one coordinate and shares the others."""
    everywhere = tuple(range(index.ndim))
    return tuple(everywhere if own == axis else own for own in everywhere)


def take_along(x: Any, index: Any, axis: int) -> Any:
    return indexing.gather(x, [index], _along(index, axis), index.shape)


def _count(shape: Shape, written: Shape, arrays: list[Any], sources: Any) -> Any:
    """How often a scatter of the shape `written` reaches each element."""
    zeros, ones = layout.full(shape, np.array(0, INT64)), layout.full(written, np.array(1, INT64))
    return indexing.scatter_add(zeros, ones, arrays, sources)


@rule("gather", linear_in="x", moves_only=True)
def _gather(site: Site, x: Any, dim: int, index: Any) -> Any:
    x, index = _at_least_1d(x), _at_least_1d(index)
    require_in_range(site, index, 0, x.shape[dim])
    return reshape(take_along(x, index, axis_of(dim, x)), site.result.shape)


@rule("embedding", linear_in="weight", moves_only=True)
def _embedding(
    site: Site, weight: Any, indices: Any, padding_idx: Any, scale_grad_by_freq: bool
) -> Any:
    require_in_range(site, indices, 0, weight.shape[0])
    everywhere = tuple(range(indices.ndim))
    rows = indexing.gather(weight, [indices], (everywhere, indices.ndim), site.result.shape)
    if not site.translator.is_backward:
        return rows
    column = reshape(indices, (*indices.shape, 1))
    if scale_grad_by_freq:
        counts = _count(weight.shape[:1], indices.shape, [indices], (everywhere,))
        own = indexing.gather(counts, [column], (tuple(range(column.ndim)),), column.shape)
        rows = with_value(apply(operator.truediv, rows, own), rows)
    if isinstance(padding_idx, int) and padding_idx < 0:
        return rows
    return where(
        apply(lambda i, padding: i.differs(padding), column, padding_idx), rows, detach(rows)
    )


def _locate(
    site: Site, x: Any, indices: list[Any], wraps: bool = True
) -> tuple[list[Any], Any, Shape]:
    """The index arrays, the sources and the shape of `x[indices]`. None takes a whole axis."""
    axes = [axis for axis, index in enumerate(indices) if index is not None]
    arrays = [indices[axis] for axis in axes]
    if any(index.dtype.kind != "i" for index in arrays):
        raise NotImplementedError("it takes a mask")
    for axis, index in zip(axes, arrays, strict=True):
        if not site.step.name.startswith("_unsafe"):
            require_in_range(site, index, -x.shape[axis] if wraps else 0, x.shape[axis])
    common = pointwise(lambda *elements: elements[0], *arrays).shape
    # As in NumPy, the indexed axes keep their place only if they are neighbours.
    start = axes[0] if all(b == a + 1 for a, b in itertools.pairwise(axes)) else 0
    others = [axis for axis in range(x.ndim) if axis not in axes]
    sources: dict[int, Any] = {a: i + len(common) * (i >= start) for i, a in enumerate(others)}
    for axis, index in zip(axes, arrays, strict=True):
        access = broadcast_access(index.shape, common)
        sources[axis] = tuple(loop + start if isinstance(loop, int) else loop for loop in access)
    sizes = [x.shape[axis] for axis in others]
    shape = (*sizes[:start], *common, *sizes[start:])
    return arrays, tuple(sources[axis] for axis in range(x.ndim)), shape


def _read(x: Any, arrays: list[Any], sources: Any, shape: Shape) -> Any:
    """If the last axis in memory is taken whole, it stays the last."""
    stored, order = storage_of(x)
    last = sources[order[-1]]
    new_order = sorted(range(len(shape)), key=lambda axis: axis == last)

    def moved(source: Any) -> Any:
        if isinstance(source, tuple):
            return tuple(map(moved, source))
        return source if isinstance(source, str) else new_order.index(source)

    given = dict(
        zip((a for a, s in enumerate(sources) if isinstance(s, tuple)), arrays, strict=True)
    )
    gathered = indexing.gather(
        stored,
        [given[axis] for axis in order if axis in given],
        tuple(moved(sources[axis]) for axis in order),
        tuple(shape[axis] for axis in new_order),
    )
    return from_storage(gathered, new_order)


@rule("index _unsafe_index", linear_in="x", moves_only=True)
def _index(site: Site, x: Any, indices: list[Any]) -> Any:
    return _read(x, *_locate(site, x, indices))


def _select(site: Site, x: Any, dim: int, index: Any, wraps: bool = False) -> Any:
    return _locate(site, x, [None] * axis_of(dim, x) + [_at_least_1d(index)], wraps)


@rule("index_select", linear_in="x", moves_only=True)
def _index_select(site: Site, x: Any, dim: int, index: Any) -> Any:
    x = _at_least_1d(x)
    return reshape(_read(x, *_select(site, x, dim, index)), site.result.shape)


def _assign(x: Any, values: Any, arrays: list[Any], sources: Any) -> Any:
    """Where positions repeat, PyTorch gives each value the gradient, and not only the last."""
    result = indexing.scatter("set", x, values, arrays, sources)
    if not is_inexact(x.dtype):
        return result
    cleared = indexing.scatter("set", x, layout.zeros(type_of(values)), arrays, sources)
    return with_value(indexing.scatter_add(cleared, values, arrays, sources), result)


def _fit(values: Any, x: Any, shape: Shape) -> Any:
    values = as_array(values, x.dtype)
    values = reshape(values, values.shape[max(values.ndim - len(shape), 0) :])
    return pointwise(lambda element: element, values, shape=shape)


@rule("index_put _unsafe_index_put _index_put_impl", linear_in="x values")
def _index_put(
    site: Site, x: Any, indices: list[Any], values: Any, accumulate: bool, unsafe: bool = False
) -> Any:
    *whole, mask = indices
    if mask is not None and mask.dtype.kind in "bu" and all(i is None for i in whole):
        rest = x.ndim - len(whole) - mask.ndim
        if any(n != 1 for n in values.shape[: max(values.ndim - rest, 0)]):
            raise NotImplementedError("it writes several values through a mask")
        mask = reshape(as_array(mask, np.dtype(bool)), (*mask.shape, *[1] * rest))
        new = _fit(values, x, x.shape)
        return where(mask, apply(operator.add, x, new) if accumulate else new, x)
    arrays, sources, shape = _locate(site, x, indices)
    write = indexing.scatter_add if accumulate else _assign
    return write(x, _fit(values, x, shape), arrays, sources)


@rule("index_add", linear_in="x source")
def _index_add(site: Site, x: Any, dim: int, index: Any, source: Any, alpha: Any) -> Any:
    rows = _at_least_1d(x)
    arrays, sources, shape = _select(site, rows, dim, index)
    scaled = reshape(apply(operator.mul, source, alpha), shape)
    return reshape(indexing.scatter_add(rows, scaled, arrays, sources), x.shape)


def _scattered(site: Site, x: Any, dim: int, index: Any, src: Any) -> list[Any]:
    """The operands of our scatter."""
    x, index, src = map(_at_least_1d, (x, index, as_array(src, x.dtype)))
    require_in_range(site, index, 0, x.shape[dim])
    if "value" in site.step.arguments:
        src = broadcast(src, index.shape)
    src = indexing.read_slice(src, [Span(0, n) for n in index.shape])
    return [x, src, [index], _along(index, axis_of(dim, x))]


@rule("scatter scatter_add", linear_in="x src")
def _scatter(site: Site, x: Any, dim: int, index: Any, src: Any = None, value: Any = None) -> Any:
    if is_empty(index.shape):
        return x
    operands = _scattered(site, x, dim, index, value if src is None else src)
    write = indexing.scatter_add if site.step.name == "scatter_add" else _assign
    return reshape(write(*operands), x.shape)


@rule("scatter_reduce")
def _scatter_reduce(
    site: Site, x: Any, dim: int, index: Any, src: Any, reduce: str, include_self: bool
) -> Any:
    if is_empty(index.shape):
        return x
    rows, src, *places = _scattered(site, x, dim, index, src)
    how = {"amax": "max", "amin": "min", "prod": "multiply"}.get(reduce, "add")
    counts = _count(rows.shape, src.shape, *places)
    if not include_self:
        combiner = {"multiply": "prod", "add": "sum"}.get(how, how)
        rows = where(pointwise(lambda n: n.equals(0), counts), rows, identity(combiner, x.dtype))
    result = indexing.scatter(how, rows, src, *places)
    if reduce == "mean":
        divisors = as_array(xp.maximum(counts + int(include_self), 1), x.dtype)
        result = result / divisors if is_inexact(x.dtype) else result // divisors
    return reshape(result, x.shape)


@rule("searchsorted.Tensor searchsorted.Scalar")
def _searchsorted(
    site: Site, sorted_sequence: Any, self: Any, out_int32: bool, right: bool, side: str | None
) -> Any:
    if sorted_sequence.ndim != 1:
        raise NotImplementedError("it searches several sequences")
    return xp.searchsorted(sorted_sequence, self, side or ("right" if right else "left"))


@rule("bucketize")
def _bucketize(site: Site, x: Any, boundaries: Any, out_int32: bool, right: bool) -> Any:
    return xp.searchsorted(boundaries, x, "right" if right else "left")
