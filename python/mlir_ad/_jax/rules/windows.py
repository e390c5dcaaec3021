"""Convolution, pooling, and the derivatives of pooling."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from mlir_ad._ir.sizes import Shape, is_empty
from mlir_ad._jax import releases
from mlir_ad._jax.derivatives import detach
from mlir_ad._jax.rules.reductions import product_dtype
from mlir_ad._jax.table import Site, rule
from mlir_ad._jax.values import UnsupportedError
from mlir_ad._lax import slicing, windows
from mlir_ad._numpy import elementwise as ops, reductions
from mlir_ad._primitives import layout, reduction
from mlir_ad._primitives.arguments import at_least_float32
from mlir_ad._primitives.elementwise import convert, iota
from mlir_ad._transforms.derivatives import linear_transpose

_GEOMETRY = "window_dimensions window_strides padding base_dilation window_dilation"
_COMBINERS = {"sum": ops.add, "max": ops.maximum, "min": ops.minimum}


@rule("conv_general_dilated", implied="preferred_element_type")
def _convolution(
    site: Site,
    *operands: Any,
    window_strides: Any,
    padding: Any,
    lhs_dilation: Any,
    rhs_dilation: Any,
    dimension_numbers: Any,
    feature_group_count: int,
    batch_group_count: int,
) -> Any:
    if is_empty(site.result.shape) or any(is_empty(x.shape) for x in operands):
        return layout.zeros(site.result)
    x, kernel = (convert(x, product_dtype(site, operands)) for x in operands)
    geometry = window_strides, padding, lhs_dilation, rhs_dilation, dimension_numbers
    result = windows.conv_general_dilated(
        x, kernel, *geometry, feature_group_count, batch_group_count
    )
    return convert(result, site.result.dtype)


class _Windows(NamedTuple):
    sizes: Sequence[int]
    strides: Sequence[int]
    padding: Sequence[Sequence[int]]
    spacings: Sequence[int]
    dilations: Sequence[int]

    @classmethod
    def of(cls, site: Site) -> "_Windows":
        params = site.equation.params
        ones = (1,) * len(params["window_dimensions"])
        return cls(*(params.get(name, ones) for name in _GEOMETRY.split()))

    @property
    def padding_config(self) -> list[tuple[int, ...]]:
        return [(*pair, n - 1) for pair, n in zip(self.padding, self.spacings, strict=True)]

    def elements(self, x: Any, filler: Any, shape: Shape) -> Any:
        """The elements of each window, along a new last axis."""
        sliding = [axis for axis, size in enumerate(self.sizes) if size > 1]
        access = tuple(
            reduction.window_access(
                axis, stride, x.ndim + sliding.index(axis), self.dilations[axis]
            )
            if axis in sliding
            else f"d{axis} * {stride}"
            if stride > 1
            else axis
            for axis, stride in enumerate(self.strides)
        )
        padded = slicing.pad(x, filler, self.padding_config)
        apart = layout.rearrange(
            "windows", padded, access, (*shape, *(self.sizes[i] for i in sliding))
        )
        return layout.reshape(apart, (*shape, math.prod(self.sizes)))

    def at_first_extreme(self, combiner: str, x: Any, values: Any, shape: Shape) -> Any:
        """From each window, the element of `values` where `x` has its first extreme."""
        candidates = self.elements(detach([x])[0], reduction.identity(combiner, x.dtype), shape)
        first = getattr(reductions, f"arg{combiner}")(candidates, -1, keepdims=True)
        is_chosen, zero = (
            ops.equal(first, iota(candidates.shape[-1:], 0)),
            np.zeros((), values.dtype),
        )
        chosen = ops.where(is_chosen, self.elements(values, zero, shape), zero)
        return reduction.reduce("sum", chosen, [len(shape)])

    def fold(self, combine: Any, shape: Shape, *operands: Any) -> list[Any]:
        """In JAX: reduces by a function of scalars. Like XLA, it leaves the padding out."""
        arrays, initial = operands[: len(operands) // 2], operands[len(operands) // 2 :]
        is_element = jax.numpy.ones(arrays[0].shape, bool)
        padded = [
            jax.lax.pad(x, np.zeros((), x.dtype), self.padding_config)
            for x in (is_element, *arrays)
        ]
        extents = [(n - 1) * stride + 1 for n, stride in zip(shape, self.strides, strict=True)]
        for _ in shape:
            combine = jax.vmap(combine)

        def step(totals: list[Any], corner: Any) -> tuple[list[Any], None]:
            parts = (jax.lax.dynamic_slice(x, list(corner), extents) for x in padded)
            counts, *new = (jax.lax.slice(x, [0] * x.ndim, extents, self.strides) for x in parts)
            pairs = zip(combine(*totals, *new), totals, strict=True)
            return [jax.lax.select(counts, *pair) for pair in pairs], None

        corners = np.array([*np.ndindex(*self.sizes)], np.int32) * np.array(
            self.dilations, np.int32
        )
        return jax.lax.scan(step, [jax.lax.broadcast(x, shape) for x in initial], corners)[0]


# JAX gives the whole derivative at a tie to the first element.
@rule("reduce_window_max reduce_window_min", implied=_GEOMETRY, derived_by_jax=True)
@rule("reduce_window_sum", implied=_GEOMETRY)
def _pool(site: Site, x: Any) -> Any:
    combiner = site.equation.primitive.name.removeprefix("reduce_window_")
    wide = at_least_float32(x)
    start = reduction.identity(combiner, wide.dtype)
    if is_empty(x.shape) or is_empty(site.result.shape):
        return layout.full(site.result.shape, start.astype(x.dtype))
    return convert(
        windows.reduce_window(wide, start, _COMBINERS[combiner], *_Windows.of(site)), x.dtype
    )


def _combiner(select_prim: Any) -> str:
    if select_prim.name not in ("ge", "le"):
        raise UnsupportedError(f"it selects by '{select_prim}'")
    return "max" if select_prim.name == "ge" else "min"


@rule("select_and_gather_add", implied=_GEOMETRY)
def _pool_tangent(site: Site, tangent: Any, x: Any, *, select_prim: Any) -> Any:
    if is_empty(site.result.shape) or is_empty(x.shape):
        return layout.zeros(site.result)
    return _Windows.of(site).at_first_extreme(_combiner(select_prim), x, tangent, site.result.shape)


@rule("select_and_scatter_add", implied=_GEOMETRY)
def _pool_cotangent(site: Site, cotangent: Any, x: Any, *, select_prim: Any) -> Any:
    if is_empty(cotangent.shape) or is_empty(x.shape):
        return layout.zeros(site.result)
    pick = functools.partial(_Windows.of(site).at_first_extreme, _combiner(select_prim), x)
    return linear_transpose(lambda tangent: pick(tangent, cotangent.shape), x)(cotangent)


@rule("reduce_window", implied=_GEOMETRY)
def _reduce_window(site: Site, *operands: Any, jaxpr: Any, consts: Sequence[Any]) -> Any:
    if is_empty(site.result.shape):
        return [*map(layout.zeros, site.results)]
    if len(consts):
        raise UnsupportedError("its function closes over an array")
    fun = functools.partial(_Windows.of(site).fold, releases.as_function(jaxpr), site.result.shape)
    return site.translator.expand(site, fun, operands)
