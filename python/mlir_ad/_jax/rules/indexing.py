"""Reads and writes at computed positions. Unlike ours, JAX's never count from the end."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mlir_ad._core.array import Tracer
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.sizes import Shape, is_empty
from mlir_ad._ir.types import INT64, UINT32, UINT64
from mlir_ad._jax import releases
from mlir_ad._jax.derivatives import detach
from mlir_ad._jax.rules.callbacks import run_in_xla
from mlir_ad._jax.table import LINEAR, Site, rule
from mlir_ad._jax.values import UnsupportedError, constant, is_key, last_axis_at, type_of_aval
from mlir_ad._primitives import indexing, layout
from mlir_ad._primitives.elementwise import iota, map_all, map_elements
from mlir_ad._primitives.indexing import Sources, Span

_COMBINERS = {
    "scatter-add": operator.add,
    "scatter-max": Scalar.maximum,
    "scatter-min": Scalar.minimum,
    "scatter-mul": operator.mul,
    "scatter-sub": operator.sub,
}


def _clamp(index: Scalar, last: int) -> Scalar:
    if index.dtype == UINT64:
        return index.minimum(last).astype(INT64)
    return index.astype(INT64).maximum(0).minimum(last)


def _is_inside(index: Scalar, last: int) -> Scalar:
    return index.astype(INT64).astype(UINT64) <= last


def _start(index: Any, last: int) -> Any:
    """The start of a slice, moved into its range. It is a number if it is known."""
    if not last:
        return 0
    if isinstance(index, Tracer):
        return map_all("clamp", _clamp, [index], last)[0]
    return min(max(int(index), 0), last)


def _spans(x: Any, starts: Sequence[Any], sizes: Shape) -> list[Span]:
    return [Span(_start(i, n - size), size) for i, n, size in zip(starts, x.shape, sizes, strict=True)]


@rule("dynamic_slice", implied="slice_sizes")
def _dynamic_slice(site: Site, x: Any, *starts: Any) -> Any:
    return indexing.read_slice(x, _spans(x, starts, site.result.shape))


@rule("dynamic_update_slice")
def _dynamic_update_slice(site: Site, x: Any, update: Any, *starts: Any) -> Any:
    return indexing.write_slice(x, update, _spans(x, starts, update.shape))


class _Slices(NamedTuple):
    """The slices of an operand that a gather reads or a scatter writes, side by side."""

    operand: Shape
    #: The shape of them all: that of a gather's result, or of a scatter's updates.
    shape: Shape
    indices: Any
    #: The operand's axis for each component of an index.
    indexed: Sequence[int]
    #: For an axis of the operand that a slice runs along, the axis of `shape`.
    windows: dict[int, int]
    #: For an axis of the operand that has an index of its own in each row, the axis of `shape`.
    batches: dict[int, int]

    @classmethod
    def of(cls, x: Any, indices: Any, shape: Shape, numbers: Any) -> "_Slices":
        window_axes, dropped, indexed, own, theirs = ([*map(int, axes)] for axes in numbers)
        kept = [axis for axis in range(x.ndim) if axis not in dropped + own]
        others = [axis for axis in range(len(shape)) if axis not in window_axes]
        batches = {axis: others[i] for axis, i in zip(own, theirs, strict=True)}
        return cls(x.shape, shape, indices, indexed, dict(zip(kept, window_axes, strict=True)), batches)

    @property
    def index_axes(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(len(self.shape)) if axis not in self.windows.values())

    @property
    def is_single(self) -> bool:
        """Then the slice is read or written as a whole, and in place."""
        return math.prod(self.indices.shape[:-1]) == 1

    def size(self, axis: int) -> int:
        return self.shape[self.windows[axis]] if axis in self.windows else 1

    def last_start(self, axis: int) -> int:
        return self.operand[axis] - self.size(axis)

    def component(self, axis: int) -> Any:
        position = self.indexed.index(axis)
        if isinstance(self.indices, Tracer):
            return last_axis_at(self.indices, position)
        return np.array(self.indices[..., position])

    def inside(self) -> Any:
        """Which slices lie wholly in the operand, or None if all are known to."""
        parts = [(self.component(axis), self.last_start(axis)) for axis in self.indexed]
        tests = [
            map_all("is_inside", _is_inside, [index], last)[0]
            for index, last in parts
            if isinstance(index, Tracer) or int(index.min()) < 0 or int(index.max()) > last
        ]
        if not tests:
            return None
        mask = functools.reduce(functools.partial(map_elements, "and", operator.and_), tests)
        sizes = (n if axis in self.index_axes else 1 for axis, n in enumerate(self.shape))
        return layout.reshape(mask, tuple(sizes))

    def spans(self) -> list[Span]:
        return [
            Span(
                _start(layout.reshape(self.component(axis), ()), self.last_start(axis))
                if axis in self.indexed
                else 0,
                self.size(axis),
                is_dropped=axis not in self.windows,
            )
            for axis in range(len(self.operand))
        ]

    def positions(self) -> tuple[list[Any], Sources]:
        """The arguments of our own gather and scatter."""
        arrays: list[Any] = []
        sources: list[Any] = []
        for axis in range(len(self.operand)):
            along = self.batches.get(axis, self.windows.get(axis))
            if axis in self.indexed and self.last_start(axis):
                (index,) = map_all("clamp", _clamp, [self.component(axis)], self.last_start(axis))
                access = self.index_axes
                if self.size(axis) > 1:
                    column = layout.reshape(index, (*index.shape, 1))
                    index = map_elements("add", operator.add, column, iota((self.size(axis),), 0))
                    access += (self.windows[axis],)
                arrays.append(index)
                sources.append(access)
            elif along is None:
                arrays.append(np.zeros((), INT64))
                sources.append(())
            else:
                sources.append(along)
        return arrays, tuple(sources)


def _where(mask: Any, x: Any, other: Any) -> Any:
    return x if mask is None else map_elements("where", Scalar.select, mask, x, other)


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
def _gather(site: Site, x: Any, indices: Any, *, dimension_numbers: Any, mode: Any, fill_value: Any) -> Any:
    shape, aval = site.result.shape, site.equation.outvars[0].aval
    if is_empty(shape):
        return layout.zeros(site.result)
    slices = _Slices.of(x, indices, shape, dimension_numbers)
    if slices.is_single:
        values = layout.reshape(indexing.read_slice(x, slices.spans()), shape)
    else:
        values = indexing.gather(x, *slices.positions(), shape)
    zero = np.zeros((), x.dtype)
    if _mode(mode) == "FILL_OR_DROP":
        # JAX transposes a gather of tangents as if it filled with 0, whatever its rule asks for.
        is_zero = fill_value is None or site.marks[0] & LINEAR
        return _where(slices.inside(), values, zero if is_zero else _filler(fill_value, aval))
    if _mode(mode) == "CLIP" or not site.marks[0]:
        return values
    # Where the promise is broken, JAX reads the nearest slice but gives it no gradient.
    return _where(slices.inside(), values, zero if site.marks[0] & LINEAR else detach([values])[0])


def _is_derived_by_jax(equation: Any) -> bool:
    """Its shares at a tie are not ours, and `at[].apply` has none."""
    name = equation.primitive.name
    return name in ("scatter-max", "scatter-min") or _applies_function(equation)


def _applies_function(equation: Any) -> bool:
    return equation.primitive.name == "scatter" and equation.params["update_jaxpr"] is not None


@rule(
    " ".join(["scatter", *_COMBINERS]),
    implied="update_consts update_jaxpr",
    derived_by_jax=lambda equation: equation.primitive.name not in ("scatter-add", "scatter-sub"),
)
def _scatter(site: Site, x: Any, indices: Any, updates: Any, *, dimension_numbers: Any, mode: Any) -> Any:
    name = site.equation.primitive.name
    if is_empty(x.shape) or is_empty(updates.shape):
        return x
    if name == "scatter-add" and site.marks[0] & LINEAR and site.translator.is_zero(updates):
        return x
    if _applies_function(site.equation):
        return run_in_xla(site, x, indices, updates)
    slices = _Slices.of(x, indices, updates.shape, dimension_numbers)
    inside = None if _mode(mode) == "CLIP" else slices.inside()
    if slices.is_single:
        spans = slices.spans()
        if name != "scatter" or inside is not None:
            old = layout.reshape(indexing.read_slice(x, spans), updates.shape)
            new = updates if name == "scatter" else map_elements(name, _COMBINERS[name], old, updates)
            updates = _where(inside, new, old)
        return indexing.write_slice(x, layout.reshape(updates, indexing.shape_of_slice(spans)), spans)
    if name == "scatter-sub":
        name, updates = "scatter-add", map_elements("neg", operator.neg, updates)
    if name == "scatter-add":
        updates = _where(inside, updates, np.zeros((), x.dtype))
        return indexing.scatter_add(x, updates, *slices.positions())
    return run_in_xla(site, x, indices, updates)
