"""Ops that make a tensor, copy one, or join several."""

from typing import Any

import numpy as np

from mlir_ad._ir.sizes import is_empty, is_static, larger
from mlir_ad._ir.types import FLOAT64, INT64, is_inexact
from mlir_ad._primitives import elementwise, indexing, layout
from mlir_ad._primitives.indexing import Span
from mlir_ad._torch import storage_order
from mlir_ad._torch.rules.common import apply, as_array, axes_of, axis_of, positions, where
from mlir_ad._torch.storage_order import broadcast, from_storage, in_storage, transpose
from mlir_ad._torch.table import Cost, Site, layout_rule, rule


@rule("constant", Cost.FREE)
def _constant(site: Site, array: np.ndarray) -> Any:
    return array


@rule("empty empty_like empty_permuted empty_strided new_empty new_empty_strided", Cost.FREE)
@rule("new_zeros zero zeros zeros_like _efficientzerotensor", Cost.FREE)
def _zeros(site: Site, size: Any = (), stride: Any = (), physical_layout: Any = ()) -> Any:
    return layout.zeros(site.result)


@rule("new_ones ones ones_like", Cost.FREE)
def _ones(site: Site, size: Any = ()) -> Any:
    return _full(site, fill_value=1)


@rule("full full_like new_full", Cost.FREE, moves_only=True)
def _full(site: Site, fill_value: Any, size: Any = ()) -> Any:
    return layout.full(site.result.shape, as_array(fill_value, site.result.dtype))


@rule("fill", Cost.FREE, linear_in="value", moves_only=True)
def _fill(site: Site, value: Any) -> Any:
    return _full(site, value)


@rule("scalar_tensor", Cost.FREE)
def _scalar_tensor(site: Site, s: Any) -> Any:
    return _full(site, s)


@rule("arange", Cost.FREE)
def _arange(site: Site, end: Any, start: Any = 0, step: Any = 1) -> Any:
    dtype = FLOAT64 if is_inexact(site.result.dtype) else INT64
    numbers = elementwise.iota(site.result.shape, 0, dtype)
    return apply(lambda i, first, gap: first + i * gap, numbers, start, step)


@layout_rule("_to_copy alias clone lift_fresh_copy alias_copy")
def _same(site: Site, x: Any) -> Any:
    return x


@rule("copy", Cost.FREE, linear_in="x src", moves_only=True)
def _copy(site: Site, x: Any, src: Any) -> Any:
    new = broadcast(as_array(src, x.dtype), x.shape)
    # What was overwritten gets a gradient of zeros, not None.
    return where(np.array(True), new, x) if site.step.arguments["x"].is_active else new


@rule("cat", Cost.CHEAP, linear_in="tensors", moves_only=True)
def _cat(site: Site, tensors: list[Any], dim: int) -> Any:
    parts = [as_array(x, site.result.dtype) for x in tensors if not is_empty(x.shape)]
    order = storage_order.common_order(parts, parts[0].ndim)
    stored = [transpose(x, order) for x in parts]
    return from_storage(layout.concatenate(stored, order.index(axis_of(dim, parts[0]))), order)


@rule("stack", Cost.CHEAP, linear_in="tensors", moves_only=True)
def _stack(site: Site, tensors: list[Any], dim: int) -> Any:
    axis = dim % len(site.result.shape)
    shape = (*tensors[0].shape[:axis], 1, *tensors[0].shape[axis:])
    return _cat(site, [storage_order.reshape(x, shape) for x in tensors], axis)


def pad(x: Any, value: Any, low: list[Any], high: list[Any]) -> Any:
    """The widths are those of the last axes. A negative one removes elements."""
    low, high = ([0] * (x.ndim - len(widths)) + widths for widths in (low, high))

    def pad_stored(stored: Any, order: Any) -> Any:
        before, after = ([widths[axis] for axis in order] for widths in (low, high))
        grown = (tuple(larger(n, 0) for n in widths) for widths in (before, after))
        padded = layout.pad(stored, as_array(value, x.dtype), *grown)
        if is_static(before + after) and min(before + after, default=0) >= 0:
            return padded
        sizes = zip(before, stored.shape, after, strict=True)
        return indexing.read_slice(padded, [Span(larger(-a, 0), a + n + b) for a, n, b in sizes])

    return in_storage(x, pad_stored)


@rule("constant_pad_nd", Cost.CHEAP, linear_in="x", moves_only=True)
def _constant_pad(site: Site, x: Any, **arguments: Any) -> Any:
    widths, value = arguments["pad"], arguments["value"]
    if is_empty(x.shape):
        return _full(site, value)
    return pad(x, value, widths[-2::-2], widths[::-2])


@layout_rule("flip")
def _flip(site: Site, x: Any, dims: list[int]) -> Any:
    axes = axes_of(dims, x) if dims else []
    return in_storage(x, lambda stored, order: layout.flip(stored, [*map(order.index, axes)]))


@layout_rule("repeat")
def _repeat(site: Site, x: Any, repeats: list[Any]) -> Any:
    sizes = (1,) * (len(repeats) - x.ndim) + x.shape
    spaced = storage_order.reshape(x, tuple(n for size in sizes for n in (1, size)))
    tiled = broadcast(spaced, tuple(n for pair in zip(repeats, sizes, strict=True) for n in pair))
    return storage_order.reshape(tiled, site.result.shape)


@rule("tril triu", Cost.CHEAP, linear_in="x", moves_only=True)
def _triangle(site: Site, x: Any, diagonal: Any) -> Any:
    def is_kept(row: Any, column: Any, offset: Any) -> Any:
        return column - row <= offset if site.step.name == "tril" else column - row >= offset

    return where(apply(is_kept, positions(x, x.ndim - 2), positions(x, x.ndim - 1), diagonal), x, 0)
