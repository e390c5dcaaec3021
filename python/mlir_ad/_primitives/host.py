"""Calls from compiled code back into Python."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mlir_ad._core import trees
from mlir_ad._core.array import Tracer, to_operand, type_of, wrap
from mlir_ad._core.dispatch import Primitive, bind, innermost_trace
from mlir_ad._ir.builder import Builder, Value, names
from mlir_ad._ir.errors import DynamicSizeError
from mlir_ad._ir.function import HostFunction, digest, signature
from mlir_ad._ir.sizes import DynamicSize, Shape, is_static
from mlir_ad._ir.types import ArrayType


class Arguments(NamedTuple):
    """The arguments of a Python function, less the arrays and numbers that compiled code passes."""

    structure: trees.TreeDef
    #: The leaves, with None for each operand.
    others: list[Any]

    @classmethod
    def split(cls, args: Any, kwargs: Any) -> tuple["Arguments", list[Any]]:
        leaves, structure = trees.flatten((args, kwargs))
        kinds = Tracer | DynamicSize | np.ndarray | np.number | int | float | complex
        others = [None if isinstance(x, kinds) else x for x in leaves]
        return cls(structure, others), [to_operand(x) for x in leaves if isinstance(x, kinds)]

    @property
    def identity(self) -> str:
        """The compiled code keeps the objects alive, so their ids are not used again meanwhile."""
        return ascii(
            (self.structure, [x if isinstance(x, str | None) else id(x) for x in self.others])
        )

    def call(self, function: Callable[..., Any], arrays: Sequence[Any]) -> Any:
        given = iter(arrays)
        args, kwargs = trees.unflatten(
            self.structure, [next(given) if x is None else x for x in self.others]
        )
        return function(*args, **kwargs)


def _emit_host_call(
    b: Builder, operands: Sequence[Value], _: Shape, function: HostFunction
) -> list[Value]:
    type = signature(function.argument_types, function.result_types)
    return b.multi_op(
        f"func.call {b.refer(function)}({names(operands)}) : {type}", function.result_types
    )


def call_host(
    label: str,
    identity: str,
    run: Callable[[list[Any]], list[Any]],
    operands: Sequence[Any],
    result_types: Sequence[ArrayType],
    is_pure: bool = True,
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
    function = HostFunction(name, run, types, tuple(result_types), is_pure)
    return bind(Primitive(label, _emit_host_call, (function,), (), False), *operands)
