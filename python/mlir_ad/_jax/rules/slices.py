"""Where the slices of a gather or a scatter lie. A start never counts from the end."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mlir_ad._core.array import Tracer
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.sizes import Shape
from mlir_ad._ir.types import INT64, UINT64
from mlir_ad._jax.values import last_axis_at
from mlir_ad._primitives import layout
from mlir_ad._primitives.elementwise import iota, map_all, map_elements
from mlir_ad._primitives.indexing import Sources, Span


def _clamp(index: Scalar, last: int) -> Scalar:
    if index.dtype == UINT64:
        return index.minimum(last).astype(INT64)
    return index.astype(INT64).maximum(0).minimum(last)


def _is_inside(index: Scalar, last: int) -> Scalar:
    return index.astype(INT64).astype(UINT64) <= last


def start_within(index: Any, last: int) -> Any:
    """The start of a slice, moved into its range. It is a number if it is known."""
    if not last:
        return 0
    if isinstance(index, Tracer):
        return map_all("clamp", _clamp, [index], last)[0]
    return min(max(int(index), 0), last)


class Slices(NamedTuple):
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
    def of(cls, x: Any, indices: Any, shape: Shape, numbers: Any) -> "Slices":
        window_axes, dropped, indexed, own, theirs = ([*map(int, axes)] for axes in numbers)
        kept = [axis for axis in range(x.ndim) if axis not in dropped + own]
        others = [axis for axis in range(len(shape)) if axis not in window_axes]
        batches = {axis: others[i] for axis, i in zip(own, theirs, strict=True)}
        return cls(
            x.shape, shape, indices, indexed, dict(zip(kept, window_axes, strict=True)), batches
        )

    @property
    def index_axes(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(len(self.shape)) if axis not in self.windows.values())

    @property
    def is_single(self) -> bool:
        """Then the slice is read or written as a whole, and in place."""
        return math.prod(self.indices.shape[:-1]) == 1

    @property
    def are_apart(self) -> bool:
        """Whether each slice has a row of the operand to itself, as under `vmap`."""
        return all(self.shape[i] == 1 or i in self.batches.values() for i in self.index_axes)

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
                start_within(layout.reshape(self.component(axis), ()), self.last_start(axis))
                if axis in self.indexed
                else 0,
                self.size(axis),
                is_dropped=axis not in self.windows,
            )
            for axis in range(len(self.operand))
        ]

    def positions(self, kept: Any = None) -> tuple[list[Any], Sources]:
        """The arguments of our own gather and scatter.

        A slice that `kept` is false for starts just past the end of the first indexed axis.
        """
        arrays: list[Any] = []
        sources: list[Any] = []
        for axis in range(len(self.operand)):
            along = self.batches.get(axis, self.windows.get(axis))
            diverts = kept is not None and axis == self.indexed[0]
            if diverts or (axis in self.indexed and self.last_start(axis)):
                (index,) = map_all("clamp", _clamp, [self.component(axis)], self.last_start(axis))
                if diverts:
                    end = np.array(self.operand[axis], INT64)
                    index = where(layout.reshape(kept, index.shape), index, end)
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


def where(mask: Any, x: Any, other: Any) -> Any:
    return x if mask is None else map_elements("where", Scalar.select, mask, x, other)
