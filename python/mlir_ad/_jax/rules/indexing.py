"""Reads and writes at computed positions."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.sizes import Shape, is_empty
from mlir_ad._ir.types import UINT32
from mlir_ad._jax import releases
from mlir_ad._jax.derivatives import detach
from mlir_ad._jax.rules.callbacks import run_in_xla
from mlir_ad._jax.rules.slices import Slices, start_within, where
from mlir_ad._jax.table import LINEAR, Site, has_complex_operand, rule
from mlir_ad._jax.values import UnsupportedError, constant, is_key, type_of_aval
from mlir_ad._primitives import indexing, layout, reduction
from mlir_ad._primitives.dropping import repeat_last_kept
from mlir_ad._primitives.elementwise import map_elements
from mlir_ad._primitives.indexing import Span

_COMBINERS = {
    "scatter-add": operator.add,
    "scatter-max": Scalar.maximum,
    "scatter-min": Scalar.minimum,
    "scatter-mul": operator.mul,
    "scatter-sub": operator.sub,
}
#: The names that our scatter and our reductions have for each.
_REDUCTIONS = {
    "scatter-add": ("add", "sum"),
    "scatter-max": ("max", "max"),
    "scatter-min": ("min", "min"),
    "scatter-mul": ("multiply", "prod"),
    "scatter-sub": ("add", "sum"),
}
#: These take JAX's derivative, for its shares at a tie.
_EXTREMES = ("scatter-max", "scatter-min")


def _spans(x: Any, starts: Sequence[Any], sizes: Shape) -> list[Span]:
    return [
        Span(start_within(i, n - size), size)
        for i, n, size in zip(starts, x.shape, sizes, strict=True)
    ]


@rule("dynamic_slice", implied="slice_sizes")
def _dynamic_slice(site: Site, x: Any, *starts: Any) -> Any:
    return indexing.read_slice(x, _spans(x, starts, site.result.shape))


@rule("dynamic_update_slice")
def _dynamic_update_slice(site: Site, x: Any, update: Any, *starts: Any) -> Any:
    return indexing.write_slice(x, update, _spans(x, starts, update.shape))


def _mode(mode: Any) -> str:
    if mode.name not in ("CLIP", "FILL_OR_DROP", "PROMISE_IN_BOUNDS"):
        raise UnsupportedError(f"its mode {mode.name} is unknown")
    return mode.name


def _filler(value: Any, aval: Any) -> np.ndarray:
    """For keys, a number stands for each of their words."""
    if is_key(aval) and not is_key(value):
        words = np.full(releases.physical(aval).shape[aval.ndim :], value, UINT32)
        return words.view(type_of_aval(aval).dtype).reshape(())
    return constant(value, aval.update(shape=()))


@rule("gather", implied="slice_sizes")
def _gather(
    site: Site, x: Any, indices: Any, *, dimension_numbers: Any, mode: Any, fill_value: Any
) -> Any:
    shape, aval = site.result.shape, site.equation.outvars[0].aval
    if is_empty(shape):
        return layout.zeros(site.result)
    slices = Slices.of(x, indices, shape, dimension_numbers)
    if slices.is_single:
        values = layout.reshape(indexing.read_slice(x, slices.spans()), shape)
    else:
        values = indexing.gather(x, *slices.positions(), shape)
    zero = np.zeros((), x.dtype)
    if _mode(mode) == "FILL_OR_DROP":
        # JAX transposes a gather of tangents as if it filled with 0, whatever its rule asks for.
        is_zero = fill_value is None or site.marks[0] & LINEAR
        return where(slices.inside(), values, zero if is_zero else _filler(fill_value, aval))
    if _mode(mode) == "CLIP" or not site.marks[0]:
        return values
    # Where the promise is broken, JAX reads the nearest slice but gives it no gradient.
    return where(slices.inside(), values, zero if site.marks[0] & LINEAR else detach([values])[0])


def _is_left_to_xla(equation: Any) -> bool:
    """It applies a function, as `at[].apply` does, or compares complex numbers."""
    if equation.primitive.name == "scatter":
        return equation.params["update_jaxpr"] is not None
    return equation.primitive.name in _EXTREMES and has_complex_operand(equation)


def _write_one(x: Any, updates: Any, name: str, slices: Slices, inside: Any) -> Any:
    spans = slices.spans()
    if name != "scatter" or inside is not None:
        old = layout.reshape(indexing.read_slice(x, spans), updates.shape)
        new = updates if name == "scatter" else map_elements(name, _COMBINERS[name], old, updates)
        updates = where(inside, new, old)
    return indexing.write_slice(x, layout.reshape(updates, indexing.shape_of_slice(spans)), spans)


def _set(x: Any, updates: Any, slices: Slices, inside: Any) -> Any:
    if inside is None:
        return indexing.scatter("set", x, updates, *slices.positions())
    # What is dropped writes back the old value, but must not cover another update with it.
    if slices.are_apart or (len(slices.index_axes) == 1 and not slices.batches):
        updates = where(inside, updates, indexing.gather(x, *slices.positions(), updates.shape))
        if not slices.are_apart:
            kept = layout.reshape(inside, slices.indices.shape[:1])
            updates = repeat_last_kept(kept, updates, slices.index_axes[0])
            slices = slices._replace(indices=repeat_last_kept(kept, slices.indices, 0))
        return indexing.scatter("set", x, updates, *slices.positions())
    # Otherwise it goes into a spare copy of one slice.
    axis = slices.indexed[0]
    spare = tuple(slices.size(axis) * (i == axis) for i in range(x.ndim))
    longer = layout.pad(x, np.zeros((), x.dtype), (0,) * x.ndim, spare)
    written = indexing.scatter("set", longer, updates, *slices.positions(inside))
    return indexing.read_slice(written, [Span(0, n) for n in x.shape])


@rule(
    " ".join(["scatter", *_COMBINERS]),
    implied="update_consts update_jaxpr",
    derived_by_jax=lambda equation: (
        equation.primitive.name in _EXTREMES or _is_left_to_xla(equation)
    ),
)
def _scatter(
    site: Site, x: Any, indices: Any, updates: Any, *, dimension_numbers: Any, mode: Any
) -> Any:
    name = site.equation.primitive.name
    if is_empty(x.shape) or is_empty(updates.shape):
        return x
    if name == "scatter-add" and site.marks[0] & LINEAR and site.translator.is_zero(updates):
        return x
    if _is_left_to_xla(site.equation):
        return run_in_xla(site, x, indices, updates)
    slices = Slices.of(x, indices, updates.shape, dimension_numbers)
    inside = None if _mode(mode) == "CLIP" else slices.inside()
    if slices.is_single:
        return _write_one(x, updates, name, slices, inside)
    if name == "scatter":
        return _set(x, updates, slices, inside)
    if name == "scatter-sub":
        updates = map_elements("neg", operator.neg, updates)
    how, reducer = _REDUCTIONS[name]
    updates = where(inside, updates, reduction.identity(reducer, x.dtype))
    return indexing.scatter(how, x, updates, *slices.positions())
