"""Hands a primitive to the innermost trace that it concerns, or runs it at once."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from mlir_ad._core import kernels
from mlir_ad._core.array import Trace, Tracer, check_alive
from mlir_ad._ir.builder import Builder, Value
from mlir_ad._ir.sizes import Shape

#: The innermost trace that stages every operation, even one on concrete arrays.
ambient_trace: ContextVar[Trace | None] = ContextVar("ambient_trace", default=None)


class Primitive(NamedTuple):
    """A hashable recipe for IR: `emitter(builder, operands, sizes, *parameters)` gives results."""

    name: str
    emitter: Callable[..., Sequence[Value]]
    parameters: tuple[Any, ...] = ()
    #: Sizes and offsets. Unlike parameters, they are run-time operands of an eager kernel.
    sizes: Shape = ()
    #: Whether one eager kernel serves every shape of a rank.
    takes_any_size: bool = True
    #: Its result is zero if this many leading operands are. 0 promises nothing.
    data_operands: int = 0

    def emit(self, builder: Builder, operands: Sequence[Value]) -> Sequence[Value]:
        return self.emitter(builder, operands, self.sizes, *self.parameters)


def innermost_trace(operands: Sequence[Any]) -> Trace | None:
    trace = ambient_trace.get()
    for operand in operands:
        if isinstance(operand, Tracer):
            check_alive(operand)
            if trace is None or operand._trace.level > trace.level:
                trace = operand._trace
    return trace


def bind(primitive: Primitive, *operands: Any) -> list[Any]:
    trace = innermost_trace(operands)
    return trace.process(primitive, operands) if trace else kernels.run(primitive, operands)
