"""Sorting, as a gather in the order that our own sort finds."""

from collections.abc import Sequence
from typing import Any

from mlir_ad._ir.sizes import is_empty
from mlir_ad._jax.derivatives import detach
from mlir_ad._jax.rules.scalars import total_order
from mlir_ad._jax.table import Site, rule
from mlir_ad._primitives import indexing, layout, sorting
from mlir_ad._primitives.arguments import at_least_float32
from mlir_ad._primitives.axes import moveaxis
from mlir_ad._primitives.elementwise import convert, map_all, map_elements


def _order(
    keys: Sequence[Any], axis: int, descending: bool = False, first: int | None = None
) -> Any:
    return moveaxis(
        sorting.argsort([moveaxis(x, axis, -1) for x in keys], descending, first), -1, axis
    )


def _take(x: Any, order: Any, axis: int) -> Any:
    everywhere = tuple(range(x.ndim))
    sources = tuple(everywhere if i == axis else i for i in everywhere)
    return indexing.gather(x, [order], sources, order.shape)


def _parts(z: Any) -> tuple[Any, Any]:
    return z.real, z.imag


@rule("sort", implied="is_stable")
def _sort(site: Site, *operands: Any, dimension: int, num_keys: int) -> Any:
    if is_empty(site.result.shape):
        return operands
    keys = [
        part
        for x in detach(operands[:num_keys])
        for part in (
            map_all("parts", _parts, [x]) if x.dtype.kind == "c" else [at_least_float32(x)]
        )
    ]
    order = _order(keys, dimension)
    return [_take(x, order, dimension) for x in operands]


def _first(site: Site, x: Any, axis: int, descending: bool) -> Any:
    if is_empty(site.result.shape):
        return [*map(layout.zeros, site.results)]
    key = map_elements("total_order", total_order, x)
    order = _order([key], axis, descending, site.result.shape[axis])
    return _take(x, order, axis), convert(order, site.results[1].dtype)


@rule("top_k", implied="is_stable k")
def _top_k(site: Site, x: Any, *, axis: int) -> Any:
    return _first(site, x, axis % x.ndim, descending=True)


@rule("approx_top_k", implied="aggregate_to_topk k recall_target reduction_input_size_override")
def _approximate_top_k(site: Site, x: Any, *, reduction_dimension: int, is_max_k: bool) -> Any:
    """It is exact, as JAX's is on a CPU."""
    return _first(site, x, reduction_dimension % x.ndim, bool(is_max_k))
