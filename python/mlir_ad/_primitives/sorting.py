"""The order of a stable sort along the last axis. -0 equals 0, and NaN is largest."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlir_ad._core.dispatch import Primitive, bind
from mlir_ad._ir.builder import Builder, Value, names
from mlir_ad._ir.sizes import Shape
from mlir_ad._ir.structured import tabulate
from mlir_ad._ir.types import INT64, ArrayType
from mlir_ad._primitives.linalg import emit_algorithm


def _as_signed(b: Builder, key: Value) -> Value:
    """The op takes integers as signed, so the top bit of an unsigned one is flipped."""
    dtype, shape = key.type.dtype, key.type.shape
    if dtype.kind != "u":
        return key
    signed = np.dtype(f"i{dtype.itemsize}")
    inputs = [(key, tuple(range(len(shape))))]
    return tabulate(b, shape, inputs, lambda x: x.astype(signed) ^ np.iinfo(signed).min, False)[0]


def _emit_argsort(
    b: Builder, operands: Sequence[Value], _: Shape, descending: bool, first: int | None
) -> list[Value]:
    keys = [_as_signed(b, key) for key in operands]
    *batch, length = keys[0].type.shape
    shape = (*batch, length if first is None else first)
    text = f"sort {'descending ' * descending}{names(keys)} keys {len(keys)}"
    text += "" if first is None else f" first {first}"
    results = [ArrayType(shape, INT64), *(key.type.with_shape(shape) for key in keys)]
    return emit_algorithm(b, text, keys, results)[:1]


def argsort(keys: Sequence[Any], descending: bool = False, first: int | None = None) -> Any:
    """The first key counts most. Equal elements keep their order, in either direction."""
    return bind(Primitive("argsort", _emit_argsort, (descending, first)), *keys)[0]
