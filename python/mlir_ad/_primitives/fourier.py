"""Fourier transforms over the last axes. None divides by the length."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlir_ad._core.dispatch import Primitive, bind
from mlir_ad._ir.builder import Builder, Value
from mlir_ad._ir.function import signature
from mlir_ad._ir.sizes import Shape, Size
from mlir_ad._ir.types import ArrayType, real_dtype


def _emit_fft(
    b: Builder, operands: Sequence[Value], length: Shape, axes: int, is_inverse: bool
) -> list[Value]:
    (x,) = operands
    *others, last = x.type.shape
    text = f"ad.fft {'inverse ' * is_inverse}{x.name} axes {axes}"
    if length:
        text += f" length {b.index(length[0])}"
        type = ArrayType((*others, length[0]), real_dtype(x.type.dtype))
    else:
        last = last if x.type.dtype.kind == "c" else last // 2 + 1
        type = ArrayType((*others, last), np.promote_types(x.type.dtype, np.complex64))
    return b.multi_op(f"{text} : {signature([x.type], [type], len(length))}", [type])


def fft(x: Any, axes: int, inverse: bool = False) -> Any:
    """Of a real `x` it goes forward only, and gives `n // 2 + 1` frequencies on the last axis."""
    return bind(Primitive("fft", _emit_fft, (axes, inverse)), x)[0]


def irfft(x: Any, axes: int, length: Size) -> Any:
    """The inverse of a real transform. The last axis of `x` has `length // 2 + 1` frequencies."""
    return bind(Primitive("irfft", _emit_fft, (axes, True), (length,)), x)[0]
