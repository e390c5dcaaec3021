"""Ways to give a value another derivative than that of the ops that computed it."""

from typing import Any

from mlir_ad._core.array import Tracer, type_of
from mlir_ad._core.staging import stage
from mlir_ad._ir.types import is_inexact
from mlir_ad._primitives import custom
from mlir_ad._torch.storage_order import from_storage, in_storage, storage_of, transpose


def detach(x: Any) -> Any:
    if not isinstance(x, Tracer) or not is_inexact(x.dtype):
        return x
    return in_storage(x, lambda stored, _: custom.stop_gradient(stored))


def with_value(x: Any, value: Any) -> Any:
    """`value`, with the derivative of `x`. `x` is computed only if something else reads it."""
    if not isinstance(x, Tracer) or not is_inexact(x.dtype):
        return value
    stored, order = storage_of(detach(value))
    type = type_of(stored)._replace(weak=False)
    primal, _ = stage("custom_jvp", lambda x, value: value, [type] * 2)
    rule, _ = stage("custom_jvp", lambda x, value, tangent: (value, tangent), [type] * 3)
    return from_storage(
        custom.custom_jvp(primal, rule, [transpose(x, order), stored], (0,))[0], order
    )
