"""Ops whose results share memory with their operand, and writes through such results."""

import itertools
import math
import operator
from typing import Any

from mlir_ad._core.array import type_of
from mlir_ad._ir.sizes import Shape, from_end, is_one, larger, same_size, smaller
from mlir_ad._ir.types import INT64, is_inexact
from mlir_ad._primitives import elementwise, indexing, layout
from mlir_ad._primitives.indexing import Span
from mlir_ad._torch.program import Step
from mlir_ad._torch.rules.common import (
    apply,
    as_array,
    axis_of,
    is_array,
    require_in_range,
    with_size,
)
from mlir_ad._torch.storage_order import broadcast, in_storage, pointwise, reshape, transpose
from mlir_ad._torch.table import RULES, Cost, Site, layout_rule, rule
from mlir_ad._torch.tensors import inverse

_RESHAPES = "alias _reshape_alias squeeze unsqueeze view.default"


@layout_rule(f"{_RESHAPES} _unsafe_view")
def _reshape(site: Site, x: Any, **_: Any) -> Any:
    return reshape(x, site.result.shape)


def _axes_of_transposition(rank: int, dims: Any = None, dim0: int = 0, dim1: int = -1) -> list[int]:
    axes = [*range(rank)] if dims is None else [dim % rank for dim in dims]
    if dims is None and rank:
        axes[dim0], axes[dim1] = axes[dim1], axes[dim0]
    return axes


@layout_rule("permute t transpose")
def _transpose(site: Site, x: Any, **arguments: Any) -> Any:
    return transpose(x, _axes_of_transposition(x.ndim, **arguments))


@layout_rule("expand")
def _expand(site: Site, x: Any, size: Any) -> Any:
    return broadcast(x, site.result.shape)


def _spans(shape: Shape, order: Any, axis: int, span: Span) -> list[Span]:
    return [span if own == axis else Span(0, shape[own]) for own in order]


def read_span(x: Any, axis: int, span: Span) -> Any:
    if span.stride == 1 and same_size(span.length, x.shape[axis]):
        return x
    return in_storage(
        x, lambda stored, order: indexing.read_slice(stored, _spans(x.shape, order, axis, span))
    )


def _write_span(x: Any, part: Any, axis: int, span: Span) -> Any:
    part = reshape(as_array(part, x.dtype), with_size(x.shape, axis, span.length))

    def write(stored: Any, order: Any) -> Any:
        spans = _spans(x.shape, order, axis, span)
        return indexing.write_slice(stored, transpose(part, order), spans)

    return in_storage(x, write)


def _start(position: Any, size: Any) -> Any:
    if is_array(position):
        raise NotImplementedError("a position is computed in the graph")
    return larger(from_end(position or 0, size), 0)


def _span_of(
    site: Site, name: str, x: Any, shapes: list[Shape], position: int, dim: int, **given: Any
) -> Any:
    """The axis and the span of a view, whose op has results of the given shapes."""
    axis = axis_of(dim, x)
    if name == "select" and is_array(index := given["index"]):
        require_in_range(site, index, -x.shape[axis], x.shape[axis])
        return axis, Span(index, 1)
    if name == "select":
        return axis, Span(_start(given["index"], x.shape[axis]), 1)
    if name == "unbind":
        return axis, Span(position, 1)
    length = shapes[position][axis]
    if name == "slice":
        start = _start(given["start"], x.shape[axis])
        if not isinstance(start - x.shape[axis], int):
            start = smaller(start, x.shape[axis])
        return axis, Span(start, length, 1 if is_one(length) else operator.index(given["step"]))
    return axis, Span(sum(shape[axis] for shape in shapes[:position]), length)


_SPANS = "select slice split split_with_sizes unbind"


@layout_rule(f"{_SPANS} unsafe_split unsafe_split_with_sizes")
def _read_spans(site: Site, x: Any, **arguments: Any) -> list[Any]:
    shapes = [type.shape for type in site.results]
    return [
        reshape(read_span(x, *_span_of(site, site.step.name, x, shapes, i, **arguments)), shape)
        for i, shape in enumerate(shapes)
    ]


@rule("select_scatter slice_scatter", Cost.CHEAP, linear_in="x src", moves_only=True)
def _scatter_span(site: Site, x: Any, src: Any, **arguments: Any) -> Any:
    name = site.step.name.removesuffix("_scatter")
    return _write_span(x, src, *_span_of(site, name, x, [src.shape], 0, **arguments))


def _read_at(flat: Any, shape: Shape, strides: Any, offset: Any) -> Any:
    index = as_array(offset, INT64)
    for axis, (size, stride) in enumerate(zip(shape, strides, strict=True)):
        steps = elementwise.iota(with_size((1,) * len(shape), axis, size), axis)
        index = apply(lambda total, i, n: total + i * n, index, steps, stride)
    return indexing.gather(flat, [index], (tuple(range(len(shape))),), shape)


def _flatten(x: Any) -> tuple[Any, list[Any]]:
    """The elements in a row, and the stride of each axis."""
    strides = [*itertools.accumulate(x.shape[::-1], operator.mul, initial=1)]
    return layout.reshape(x, (strides.pop(),)), strides[::-1]


@layout_rule("as_strided")
def _as_strided(
    site: Site, x: Any, size: Any, stride: Any, storage_offset: Any, order: Any = ()
) -> Any:
    return _read_at(_flatten(transpose(x, order))[0], site.result.shape, stride, storage_offset)


@layout_rule("diagonal")
def _diagonal(site: Site, x: Any, offset: int, dim1: int, dim2: int) -> Any:
    (flat, strides), axes = _flatten(x), (axis_of(dim1, x), axis_of(dim2, x))
    others = [stride for axis, stride in enumerate(strides) if axis not in axes]
    start = offset * strides[axes[1]] if offset > 0 else -offset * strides[axes[0]]
    return _read_at(flat, site.result.shape, [*others, strides[axes[0]] + strides[axes[1]]], start)


@layout_rule("unfold")
def _unfold(site: Site, x: Any, dimension: int, size: Any, step: Any) -> Any:
    if not x.ndim:
        return reshape(x, site.result.shape)
    (flat, strides), axis = _flatten(x), axis_of(dimension, x)
    windows = with_size(tuple(strides), axis, strides[axis] * step)
    return _read_at(flat, site.result.shape, [*windows, strides[axis]], 0)


@layout_rule("view.dtype")
def _bitcast(site: Site, x: Any) -> Any:
    dtype = site.result.dtype
    if dtype.itemsize != x.dtype.itemsize or {dtype.kind, x.dtype.kind} & {"b", "c"}:
        raise NotImplementedError(f"it shows {x.dtype} as {dtype}")
    return pointwise(
        lambda a: (a.detached() if is_inexact(a.dtype) else a).cast("bitcast", dtype), x
    )


@layout_rule("_conj")
def _conjugate(site: Site, x: Any) -> Any:
    return pointwise(lambda z: z.math("conj"), x)


@layout_rule("_neg_view")
def _negative(site: Site, x: Any) -> Any:
    return pointwise(operator.neg, x)


@layout_rule("view_as_real")
def _as_real(site: Site, x: Any) -> Any:
    pairs = reshape(x, (*x.shape, 1))
    parts = [pointwise(operator.attrgetter(name), pairs) for name in ("real", "imag")]
    return layout.concatenate(parts, x.ndim)


@layout_rule("view_as_complex")
def _as_complex(site: Site, x: Any) -> Any:
    parts = (reshape(read_span(x, x.ndim - 1, Span(i, 1)), x.shape[:-1]) for i in (0, 1))
    return pointwise(lambda real, imag: real.with_imag(imag), *parts)


#: Each of these views undoes another.
_OPPOSITES = {
    "_conj": _conjugate,
    "_neg_view": _negative,
    "view.dtype": _bitcast,
    "view_as_complex": _as_real,
    "view_as_real": _as_complex,
}


@rule("write_view", Cost.CHEAP, linear_in="x part", moves_only=True)
def _write_view(
    site: Site, x: Any, part: Any, view: Step, position: int | None, arguments: dict[str, Any]
) -> Any:
    """`x`, after `part` has been written to a view of it."""
    name, types = view.name, [*map(site.translator.type_of, view.results)]
    if name in _RESHAPES.split():
        return reshape(part, x.shape)
    if name in _OPPOSITES:
        return _OPPOSITES[name](site, part)
    if RULES[name].emit is _transpose:
        return transpose(part, inverse(_axes_of_transposition(x.ndim, **arguments)))
    if name in _SPANS.split():
        shapes = [type.shape for type in types]
        return _write_span(x, part, *_span_of(site, name, x, shapes, position or 0, **arguments))
    return _write_elements(Site(site.translator, view, types), x, part, arguments)


@rule("diagonal_scatter", Cost.CHEAP, linear_in="x src", moves_only=True)
def _scatter_diagonal(site: Site, x: Any, src: Any, **arguments: Any) -> Any:
    shown = Site(site.translator, Step("diagonal", {}, []), [type_of(src)])
    return _write_elements(shown, x, as_array(src, x.dtype), arguments)


def _write_elements(view: Site, x: Any, part: Any, arguments: dict[str, Any]) -> Any:
    """The same view of the elements' numbers tells where each goes."""
    count = math.prod(x.shape)
    numbers = layout.reshape(elementwise.iota((count,), 0), x.shape)
    index = RULES[view.step.name].emit(view, x=numbers, **arguments)
    flat = layout.reshape(x, (count,))
    return layout.reshape(
        indexing.scatter("set", flat, part, [index], (tuple(range(part.ndim)),)), x.shape
    )
