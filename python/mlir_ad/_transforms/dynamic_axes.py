"""The axes whose sizes `jit` leaves open."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from mlir_ad._core import trees
from mlir_ad._ir.sizes import Size, is_dynamic, new_size
from mlir_ad._ir.types import ArrayType

# A name always has the same symbol, so that traces can be found again by their types.
size_named = functools.cache(new_size)


class DynamicAxes:
    def __init__(
        self, specification: Any, args: tuple[Any, ...], given: Sequence[ArrayType]
    ) -> None:
        """`given` has the types of the leaves of `args`, and then of the keyword arguments."""
        named = specification if isinstance(specification, dict) else {"n": specification}
        shapes = [list(type.shape) for type in given]
        for name, prefix in named.items():
            prefix = tuple(prefix) if isinstance(prefix, list) else prefix
            sizes = set()
            for shape, axis in zip(
                shapes, trees.spread_prefix(prefix, args, "dynamic_axes"), strict=False
            ):
                if axis is not None:
                    axis = normalize_axis_index(axis, len(shape), "dynamic_axes")
                    if is_dynamic(shape[axis]):
                        raise ValueError(f"dynamic_axes gives axis {axis} of an argument two names")
                    sizes.add(shape[axis])
                    shape[axis] = size_named(str(name).replace("?", "_"))
            if len(sizes) > 1:
                raise ValueError(
                    f"the dynamic axes {name!r} must have one size, but have {sorted(sizes)}. For "
                    "independent sizes, pass a dict of names as dynamic_axes."
                )
        self.types = [type.with_shape(shape) for type, shape in zip(given, shapes, strict=True)]

    def admits(self, *leaves: Any) -> bool:
        bound: dict[int, Size] = {}
        for leaf, type in zip(leaves, self.types, strict=True):
            for size, wanted in zip(np.shape(leaf), type.shape, strict=True):
                if size != (bound.setdefault(id(wanted), size) if is_dynamic(wanted) else wanted):
                    return False
        return True
