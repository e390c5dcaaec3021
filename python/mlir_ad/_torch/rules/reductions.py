"""Sums, extremes, norms, running totals and sorts."""

import math
import operator
from typing import Any

import numpy as np

from mlir_ad import lax, numpy as xp
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.types import BOOL, INT64
from mlir_ad._numpy.searching import order_last_axis
from mlir_ad._torch.derivatives import detach
from mlir_ad._torch.rules.common import (
    apply,
    as_array,
    axes_of,
    axis_of,
    mean,
    positions,
    where,
    widened,
)
from mlir_ad._torch.rules.indexing import take_along
from mlir_ad._torch.storage_order import pointwise, reduce, reshape
from mlir_ad._torch.table import Site, rule


def _in_result_type(site: Site, x: Any) -> Any:
    dtype = site.result.dtype
    return as_array(x if widened(dtype) == x.dtype else as_array(x, dtype), widened(dtype))


def _shaped(site: Site, *results: Any) -> list[Any]:
    return [reshape(x, type.shape) for x, type in zip(results, site.results, strict=True)]


@rule("sum", linear_in="x")
def _sum(site: Site, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    return _shaped(site, reduce("sum", _in_result_type(site, x), axes_of(dim, x)))


@rule("mean", linear_in="x")
def _mean(site: Site, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    return _shaped(site, mean(_in_result_type(site, x), axes_of(dim, x)))


@rule("prod")
def _prod(site: Site, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    return _shaped(site, reduce("prod", _in_result_type(site, x), axes_of(dim, x)))


@rule("amax amin max.default min.default")
def _extreme(site: Site, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    return _shaped(site, reduce("max" if "max" in site.step.name else "min", x, axes_of(dim, x)))


@rule("all any")
def _all_or_any(site: Site, x: Any, dim: Any = None, keepdim: bool = False) -> Any:
    axes = [] if dim == [] else axes_of(dim, x)
    return _shaped(
        site, reduce("min" if site.step.name == "all" else "max", as_array(x, BOOL), axes)
    )


def _first_extreme(site: Site, x: Any, axis: int) -> Any:
    x = detach(x)
    extreme = reduce("max" if "max" in site.step.name else "min", x, [axis])

    def candidate(element: Scalar, best: Scalar, position: Scalar) -> Scalar:
        wins = element.equals(best) | element.differs(element)
        return wins.select(position, np.iinfo(INT64).max)

    return reduce("min", pointwise(candidate, x, extreme, positions(x, axis)), [axis])


@rule("argmax argmin")
def _arg_extreme(site: Site, x: Any, dim: int | None, keepdim: bool) -> Any:
    if dim is None or not x.ndim:
        x, dim = reshape(x, (math.prod(x.shape),)), 0
    return _shaped(site, _first_extreme(site, x, axis_of(dim, x)))


@rule("max.dim min.dim", linear_in="x")
def _extreme_with_index(site: Site, x: Any, dim: int, keepdim: bool) -> Any:
    """The whole gradient goes to the first of the elements that tie."""
    x = reshape(x, x.shape or (1,))
    index = site.keep(_first_extreme(site, x, axis_of(dim, x)))
    return _shaped(site, take_along(x, index, axis_of(dim, x)), index)


@rule("sort topk", linear_in="x")
def _sort(
    site: Site,
    x: Any,
    dim: int,
    descending: bool = False,
    largest: bool = False,
    k: Any = None,
    stable: Any = None,
    sorted: bool = True,
) -> Any:
    x = reshape(x, x.shape or (1,))
    axis = axis_of(dim, x)
    rows = xp.moveaxis(detach(x), axis, -1)
    order = order_last_axis(rows, descending or largest, None if k is None else operator.index(k))
    index = site.keep(xp.moveaxis(order, -1, axis))
    return _shaped(site, take_along(x, index, axis), index)


def _squared_modulus(x: Scalar) -> Scalar:
    return x.real * x.real + x.imag * x.imag if x.kind == "c" else x * x


def _root(total: Scalar, degree: float = 2) -> Scalar:
    """PyTorch takes the slope of a norm at 0 to be 0."""
    safe = total.equals(0).select(1, total)
    root = safe.math("sqrt") if degree == 2 else safe.math("powf", 1 / degree)
    return total.equals(0).select(0 if degree > 0 else math.inf, root)


@rule("var.correction var_mean.correction std.correction std_mean.correction")
def _variance(site: Site, x: Any, dim: Any, correction: Any, keepdim: bool) -> Any:
    axes = axes_of(dim, x)
    centre = site.keep(mean(x, axes))
    squares = pointwise(lambda a, b: _squared_modulus(a - b), x, detach(centre))
    spread = apply(
        lambda total, count, lost: total / (count - lost).maximum(0),
        site.keep(reduce("sum", squares, axes)),
        math.prod(x.shape[axis] for axis in axes),
        1 if correction is None else correction,
    )
    spread = pointwise(_root, spread) if site.step.name.startswith("std") else spread
    return _shaped(site, *[spread, centre][: len(site.results)])


@rule("linalg_vector_norm")
def _norm(site: Site, x: Any, ord: float, dim: Any, keepdim: bool) -> Any:
    axes, ord = axes_of(dim, x), float(ord)
    x = x if x.dtype.kind == "c" else _in_result_type(site, x)
    if ord == 0:
        return _shaped(site, reduce("sum", as_array(as_array(x, BOOL), INT64), axes))
    if math.isinf(ord) or ord == 1:
        combiner = "sum" if ord == 1 else "max" if ord > 0 else "min"
        return _shaped(site, reduce(combiner, pointwise(abs, x), axes))

    def power(element: Scalar) -> Scalar:
        if ord == 2:
            return _squared_modulus(element)
        size = abs(element)
        powered = size.equals(0).select(1, size).math("powf", ord)
        return size.equals(0).select(0 if ord > 0 else math.inf, powered)

    total = site.keep(reduce("sum", pointwise(power, x), axes))
    return _shaped(site, pointwise(lambda element: _root(element, ord), total))


def finite_maximum(site: Site, x: Any, axes: list[int]) -> Any:
    """What to subtract before `exp`. It has no derivative, and is 0 in place of an infinity."""
    largest = reduce("max", detach(x), axes)
    return site.keep(where(pointwise(lambda m: abs(m).differs(math.inf), largest), largest, 0))


@rule("logsumexp")
def _logsumexp(site: Site, x: Any, dim: Any, keepdim: bool) -> Any:
    if x.dtype.kind == "c":
        raise NotImplementedError("it is complex")
    x, axes = _in_result_type(site, x), axes_of(dim, x)
    shift = finite_maximum(site, x, axes)
    total = site.keep(reduce("sum", pointwise(lambda a, m: (a - m).math("exp"), x, shift), axes))
    return _shaped(site, pointwise(lambda s, m: s.math("log") + m, total, shift))


@rule("cumsum", linear_in="x")
def _cumsum(site: Site, x: Any, dim: int) -> Any:
    x = _in_result_type(site, x)
    return xp.cumsum(x, dim) if x.ndim else x


@rule("cumprod")
def _cumprod(site: Site, x: Any, dim: int) -> Any:
    x = _in_result_type(site, x)
    return xp.cumprod(x, dim) if x.ndim else x


@rule("cummax cummin", linear_in="x")
def _running_extreme(site: Site, x: Any, dim: int) -> Any:
    """The last of the elements that tie wins."""
    x = reshape(x, x.shape or (1,))
    axis, run = axis_of(dim, x), getattr(lax, site.step.name)

    def candidate(element: Scalar, best: Scalar, position: Scalar) -> Scalar:
        return (element.equals(best) | element.differs(element)).select(position, 0)

    candidates = pointwise(candidate, detach(x), run(detach(x), axis), positions(x, axis))
    index = site.keep(lax.cummax(candidates, axis))
    return _shaped(site, take_along(x, index, axis), index)
