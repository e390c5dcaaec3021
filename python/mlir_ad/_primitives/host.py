"""Calls from compiled code back into Python."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from mlir_ad._core.array import type_of, wrap
from mlir_ad._core.dispatch import Primitive, bind, innermost_trace
from mlir_ad._ir.builder import Builder, Value, names
from mlir_ad._ir.function import HostFunction, digest, signature
from mlir_ad._ir.sizes import Shape, is_static
from mlir_ad._ir.types import ArrayType
from mlir_ad.errors import DynamicSizeError


def _emit_host_call(b: Builder, operands: Sequence[Value], _: Shape, function: HostFunction) -> list[Value]:
    type = signature(function.argument_types, function.result_types)
    return b.multi_op(f"func.call {b.refer(function)}({names(operands)}) : {type}", function.result_types)


def call_host(
    label: str,
    identity: str,
    run: Callable[[list[Any]], list[Any]],
    operands: Sequence[Any],
    result_types: Sequence[ArrayType],
) -> list[Any]:
    """Calls `run` on a list of arrays. Calls of equal `label` and `identity` must behave alike."""
    if innermost_trace(operands) is None:
        results = run([wrap(x.copy()) for x in operands])
        return [wrap(x, type.weak) for x, type in zip(results, result_types, strict=True)]
    if not all(is_static(type.shape) for type in result_types):
        raise DynamicSizeError(f"{label} does not support dynamic axes; got results {result_types}")
    types = tuple(map(type_of, operands))
    name = re.sub(r"\W", "_", label, flags=re.ASCII)
    name = f"host_{name}_{digest(identity, repr(types), repr(result_types))}"
    function = HostFunction(name, run, types, tuple(result_types))
    return bind(Primitive(label, _emit_host_call, (function,), (), False), *operands)
