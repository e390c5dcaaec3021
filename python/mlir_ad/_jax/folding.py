"""Computes with small constant indices at once.

JAX stages even the arithmetic that wraps a constant negative index. An index that stays known needs
no check of its range when the program runs.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlir_ad._core.array import Tracer
from mlir_ad._jax import releases
from mlir_ad._jax.table import Site

#: A larger result would cost more memory than computing it in a kernel costs time.
_LARGEST = 4096


def _broadcast(x: np.ndarray, *, shape: Any, broadcast_dimensions: Sequence[int], **_: Any) -> Any:
    ordered = x.transpose(np.argsort(broadcast_dimensions)) if x.ndim else x
    added = [axis for axis in range(len(shape)) if axis not in broadcast_dimensions]
    return np.broadcast_to(np.expand_dims(ordered, added), shape)


def _select(which: np.ndarray, *cases: np.ndarray) -> Any:
    return np.where(which, cases[-1], cases[0]) if which.dtype == bool else None


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "broadcast_in_dim": _broadcast,
    "lt": np.less,
    "select_n": _select,
}


def fold(site: Site, operands: Sequence[Any]) -> list[np.ndarray] | None:
    primitive = site.equation.primitive
    if primitive.name not in _FUNCTIONS or not releases.is_own(primitive):
        return None
    if any(isinstance(x, Tracer) or x.dtype.kind not in "biu" for x in operands):
        return None
    params = site.equation.params
    if math.prod(site.result.shape) > _LARGEST or (params and primitive.name != "broadcast_in_dim"):
        return None
    result = _FUNCTIONS[primitive.name](*map(np.asarray, operands), **params)
    return None if result is None else [np.array(result, site.result.dtype, order="C")]
