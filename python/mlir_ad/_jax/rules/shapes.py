"""Primitives that move elements in a fixed pattern, or pass them on."""

import itertools
from collections.abc import Sequence
from typing import Any

from mlir_ad._ir.sizes import is_empty
from mlir_ad._jax.table import Site, rule
from mlir_ad._lax import slicing
from mlir_ad._primitives import layout
from mlir_ad._primitives.arguments import with_size
from mlir_ad._primitives.axes import broadcast_to, transpose
from mlir_ad._primitives.elementwise import iota
from mlir_ad._primitives.indexing import Span, read_slice


@rule(
    "copy device_put layout_constraint name optimization_barrier random_clone relayout reshard "
    "sharding_constraint stage with_memory_space_constraint xla_metadata_value"
)
def _pass_on(site: Site, *operands: Any, **placement: Any) -> Any:
    return operands


@rule("after_all create_token dce_sink empty empty2 inspect_sharding")
def _without_contents(site: Site, *operands: Any, **placement: Any) -> Any:
    return [*map(layout.zeros, site.results)]


@rule("tie")
def _tie(site: Site, _: Any, x: Any) -> Any:
    return x


@rule("iota", implied="dtype shape")
def _iota(site: Site, *, dimension: int) -> Any:
    return iota(site.result.shape, int(dimension), site.result.dtype)


@rule("broadcast_in_dim", implied="shape")
def _broadcast_in_dim(site: Site, x: Any, *, broadcast_dimensions: Sequence[int]) -> Any:
    shape, axes = site.result.shape, [*map(int, broadcast_dimensions)]
    if is_empty(shape):
        return layout.zeros(site.result)
    if x.shape == shape and axes == sorted(axes):
        return x
    pairs = zip(axes, x.shape, strict=True)
    access = tuple(axis if size == shape[axis] else "0" for axis, size in pairs)
    return layout.rearrange("broadcast_in_dim", x, access, shape)


@rule("reshape squeeze", implied="new_sizes")
def _reshape(site: Site, x: Any, *, dimensions: Sequence[int] | None) -> Any:
    if dimensions is not None and site.equation.primitive.name == "reshape":
        x = transpose(x, dimensions)
    return layout.reshape(x, site.result.shape)


@rule("transpose")
def _transpose(site: Site, x: Any, *, permutation: Sequence[int]) -> Any:
    return transpose(x, permutation)


@rule("rev")
def _rev(site: Site, x: Any, *, dimensions: Sequence[int]) -> Any:
    return layout.flip(x, dimensions)


@rule("tile")
def _tile(site: Site, x: Any, *, reps: Sequence[int]) -> Any:
    if is_empty(site.result.shape):
        return layout.zeros(site.result)
    single = layout.reshape(x, tuple(n for size in x.shape for n in (1, size)))
    repeated = broadcast_to(single, [n for pair in zip(reps, x.shape, strict=True) for n in pair])
    return layout.reshape(repeated, site.result.shape)


@rule("concatenate")
def _concatenate(site: Site, *parts: Any, dimension: int) -> Any:
    if is_empty(site.result.shape):
        return layout.zeros(site.result)
    return layout.concatenate(parts, int(dimension))


@rule("stack")
def _stack(site: Site, *parts: Any, axis: int) -> Any:
    shape = with_size(site.result.shape, axis, 1)
    return _concatenate(site, *(layout.reshape(x, shape) for x in parts), dimension=axis)


def _along(x: Any, axis: int, span: Span) -> Any:
    return read_slice(x, [span if i == axis else Span(0, n) for i, n in enumerate(x.shape)])


@rule("split", implied="sizes")
def _split(site: Site, x: Any, *, axis: int) -> Any:
    sizes = [type.shape[axis] for type in site.results]
    starts = itertools.accumulate(sizes, initial=0)
    return [_along(x, axis, Span(*span)) for span in zip(starts, sizes, strict=False)]


@rule("unstack")
def _unstack(site: Site, x: Any, *, axis: int) -> Any:
    return [_along(x, axis, Span(i, 1, 1, True)) for i in range(x.shape[axis])]


@rule("slice", implied="limit_indices")
def _slice(site: Site, x: Any, *, start_indices: Sequence[int], strides: Any) -> Any:
    steps = [1] * x.ndim if strides is None else strides
    spans = zip(map(int, start_indices), site.result.shape, map(int, steps), strict=True)
    return read_slice(x, [Span(*span) for span in spans])


@rule("pad")
def _pad(site: Site, x: Any, filler: Any, *, padding_config: Any) -> Any:
    if is_empty(x.shape) or is_empty(site.result.shape):
        return layout.full(site.result.shape, filler)
    return slicing.pad(x, filler, padding_config)
