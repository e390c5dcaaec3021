"""Primitives whose derivatives tell eager mode about poles and kinks, which `jit` sees whole."""

from collections.abc import Sequence
from typing import Any

from mlir_ad._core.dispatch import Primitive
from mlir_ad._ir.builder import Builder, Value, result_types_of_call
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.sizes import Shape
from mlir_ad._ir.types import is_inexact
from mlir_ad._primitives.elementwise import emit_map
from mlir_ad._primitives.requests import Positions, call_operands, emit_request, outline


def _add_root(x: Scalar, zero: Scalar) -> Scalar:
    return x + zero.math("sqrt")


def _times_root(y: Scalar, zero: Scalar) -> Scalar:
    return y * zero.math("sqrt").astype(y.dtype)


def _emit_between_poles(
    b: Builder, operands: Sequence[Value], sizes: Shape, inner: Primitive, steep: Positions
) -> list[Value]:
    *inputs, last = operands
    count = len(inputs) - len(steep)
    for position, zeros in zip(steep, inputs[count:], strict=True):
        shifted = emit_map(b, _add_root, inputs[position], zeros)
        inputs[position] = b.retype(shifted, inputs[position].type)
    outputs = inner._replace(sizes=sizes).emit(b, inputs[:count])
    return [
        b.retype(emit_map(b, _times_root, y, last), y.type) if is_inexact(y.type.dtype) else y
        for y in outputs
    ]


def between_poles(inner: Primitive, steep: Positions) -> Primitive:
    """`sqrt(c) * inner(x + sqrt(z))`, with a `z` for each operand in `steep`. Takes x, z, then c.

    At z = c = 0, a derivative of it is NaN along each path that has no exact zero and that starts
    at a `z` or meets a pole of `inner`. It is 0 along all others.
    """
    parameters = inner._replace(sizes=()), steep
    return Primitive(inner.name, _emit_between_poles, parameters, inner.sizes, inner.takes_any_size)


def _emit_one_sided(
    b: Builder, operands: Sequence[Value], sizes: Shape, inner: Primitive, is_left: bool
) -> list[Any]:
    function = outline(inner._replace(sizes=sizes), [x.type for x in operands], b.location)
    if is_left:
        function = function.without_effects()
    passed, results = call_operands(b, function, operands), result_types_of_call(function)
    return emit_request(b, "one_sided", function, passed, "left" * is_left, results)


def one_sided(inner: Primitive, is_left: bool) -> Primitive:
    """`inner` with the slope -1 or 1 for `abs` at 0. Only the right side has its effects."""
    parameters = inner._replace(sizes=()), is_left
    return Primitive(inner.name, _emit_one_sided, parameters, inner.sizes, inner.takes_any_size)
