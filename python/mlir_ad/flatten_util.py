"""A tree of arrays as one vector, for optimizers such as SciPy's."""

import itertools
from collections.abc import Callable
from typing import Any

from mlir_ad import numpy as xp
from mlir_ad._core import trees
from mlir_ad._core.array import Array, ArrayLike, type_of

__all__ = ["ravel_pytree"]


def ravel_pytree(pytree: Any) -> tuple[Array, Callable[[ArrayLike], Any]]:
    """All elements in one vector, and the function that makes such a tree of a vector.

    That function restores the leaves' dtypes if they differ, and otherwise keeps the vector's.
    """
    leaves, structure = trees.flatten_operands(pytree)
    types = [*map(type_of, leaves)]
    ends = [0, *itertools.accumulate(x.size for x in leaves)]
    is_mixed = len({type.dtype for type in types}) > 1

    def unravel(vector: ArrayLike) -> Any:
        if xp.shape(vector) != (ends[-1],):
            raise ValueError(
                f"expected a vector of {ends[-1]} elements, but got shape {xp.shape(vector)}"
            )
        parts = zip(xp.split(xp.array(vector), ends[1:-1]), types, strict=False)
        return trees.unflatten(
            structure,
            [xp.asarray(x.reshape(t.shape), t.dtype if is_mixed else None) for x, t in parts],
        )

    return xp.concatenate(leaves, None) if leaves else xp.zeros(0), unravel
