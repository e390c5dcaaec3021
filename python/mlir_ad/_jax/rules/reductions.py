"""Reductions, running totals and products of matrices."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from mlir_ad._core.dtypes import promote
from mlir_ad._ir.sizes import is_empty
from mlir_ad._ir.types import ArrayType, DType, is_inexact
from mlir_ad._jax import releases
from mlir_ad._jax.derivatives import detach
from mlir_ad._jax.table import Site, has_complex_operand, rule
from mlir_ad._numpy import reductions
from mlir_ad._numpy.contraction import paired_product
from mlir_ad._primitives import layout, reduction
from mlir_ad._primitives.arguments import at_least_float32
from mlir_ad._primitives.elementwise import convert

Combine = Callable[..., Sequence[Any]]


def _reduce_last_axis(combine: Combine, rows: Sequence[Any], initial: Sequence[Any]) -> list[Any]:
    """In JAX: reduces by a function of scalars, in a tree that keeps the elements' order."""
    for _ in range(rows[0].ndim):
        combine = jax.vmap(combine)
    rows = [
        jax.lax.pad(x, start, [(0, 0, 0)] * (x.ndim - 1) + [(1, 0, 0)])
        for x, start in zip(rows, initial, strict=True)
    ]
    while (count := rows[0].shape[-1]) > 1:
        left, right = ([x[..., i : count - count % 2 : 2] for x in rows] for i in (0, 1))
        pairs = zip(combine(*left, *right), rows, strict=True)
        rows = [jax.numpy.concatenate([new, x[..., count - count % 2 :]], -1) for new, x in pairs]
    return [x[..., 0] for x in rows]


def _reduce_in_tree(combine: Combine, axes: Sequence[int], *operands: Any) -> list[Any]:
    arrays, initial = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    shape = arrays[0].shape
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    sizes = *(shape[axis] for axis in kept), math.prod(shape[axis] for axis in axes)
    rows = [x.transpose(*kept, *sorted(axes)).reshape(sizes) for x in arrays]
    return _reduce_last_axis(combine, rows, initial)


@rule("reduce", implied="computation")
def _reduce(site: Site, *operands: Any, jaxpr: Any, dimensions: Sequence[int]) -> Any:
    fun = functools.partial(_reduce_in_tree, releases.as_function(jaxpr), dimensions)
    return site.translator.expand(site, fun, operands)


def _reduce_by(site: Site, combine: Any, x: Any, start: Any, axes: Sequence[int]) -> Any:
    def fun(array: Any) -> Any:
        return _reduce_in_tree(lambda a, b: [combine(a, b)], axes, array, start)

    return site.translator.expand(site, fun, [x])


@rule("reduce_sum reduce_prod")
def _total(site: Site, x: Any, *, axes: Sequence[int]) -> Any:
    combiner = site.equation.primitive.name.removeprefix("reduce_")
    return convert(reduction.reduce(combiner, at_least_float32(x), [*map(int, axes)]), x.dtype)


@rule("reduce_max reduce_min", derived_by_jax=has_complex_operand)
def _extreme(site: Site, x: Any, *, axes: Sequence[int]) -> Any:
    combiner = site.equation.primitive.name.removeprefix("reduce_")
    if x.dtype.kind == "c":
        return _reduce_by(
            site, getattr(jax.lax, combiner), x, reduction.identity(combiner, x.dtype), axes
        )
    return reduction.reduce(combiner, x, [*map(int, axes)])


@rule("reduce_and reduce_or reduce_xor")
def _bitwise(site: Site, x: Any, *, axes: Sequence[int]) -> Any:
    op, zero = site.equation.primitive.name.removeprefix("reduce_"), np.zeros((), x.dtype)
    if x.dtype.kind == "b" and op != "xor":
        return reduction.reduce("min" if op == "and" else "max", x, [*map(int, axes)])
    start = ~zero if op == "and" else zero
    return _reduce_by(site, getattr(jax.lax, f"bitwise_{op}"), x, start, axes)


@rule("argmax argmin", implied="index_dtype")
def _position_of_extreme(site: Site, x: Any, *, axes: Sequence[int]) -> Any:
    if x.dtype.kind == "c":
        return site.translator.expand(site, releases.expansion(site.equation), [x])
    find = getattr(reductions, site.equation.primitive.name)
    return convert(find(*detach([x]), int(axes[0])), site.result.dtype)


# How a running extreme shares a tie depends on the order in which it is computed.
@rule("cummax cummin", derived_by_jax=True)
@rule("cumsum cumprod")
def _running(site: Site, x: Any, *, axis: int, reverse: bool) -> Any:
    combiner = site.equation.primitive.name.removeprefix("cum")
    return reductions.accumulate(combiner, x, axis, x.dtype, bool(reverse))


@rule("cumlogsumexp", derived_by_jax=True)
def _running_logsumexp(site: Site, x: Any, *, axis: int, reverse: bool) -> Any:
    def fun(array: Any) -> Any:
        return jax.lax.associative_scan(jax.numpy.logaddexp, array, reverse, axis)

    return site.translator.expand(site, fun, [x])


def product_dtype(site: Site, operands: Sequence[Any]) -> DType:
    """One that holds the operands and the result. Integers may wrap in the result's own."""
    dtypes = [site.result.dtype, *(x.dtype for x in operands if is_inexact(x.dtype))]
    return promote(ArrayType((), dtype) for dtype in dtypes)[0]


@rule("dot_general", implied="preferred_element_type")
def _dot_general(site: Site, a: Any, b: Any, *, dimension_numbers: Any) -> Any:
    if is_empty(a.shape) or is_empty(b.shape):
        return layout.zeros(site.result)
    dtype = product_dtype(site, [a, b])
    product = paired_product(
        "dot_general", convert(a, dtype), convert(b, dtype), *dimension_numbers
    )
    return convert(product, site.result.dtype)
