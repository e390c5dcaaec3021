"""Traces Python functions into MLIR functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar, Token
from typing import Any, NamedTuple, Self

import numpy as np

from mlir_ad._core import trees
from mlir_ad._core.array import Trace, Tracer, check_alive, snapshot, to_operand, type_of, wrap
from mlir_ad._core.dispatch import Primitive, ambient_trace
from mlir_ad._core.locations import Location, user_location
from mlir_ad._ir.builder import Builder, Literal, Value
from mlir_ad._ir.function import Function
from mlir_ad._ir.structured import fill
from mlir_ad._ir.types import ArrayType

#: Arrays up to this size are written into the IR of a `jit` function, where they can fold.
MAX_EMBEDDED_ELEMENTS = 16

_embeds_constants: ContextVar[bool] = ContextVar("embeds_constants", default=False)


class _Zeros(Value):
    """The passes must see a zero for what it is, to accept `where(c, t, 0)` as linear."""

    __slots__ = ()


def _is_known_zero(value: Value) -> bool:
    return type(value) is _Zeros or (value.literal is not None and _is_all_zero(value.literal))


class StagedTracer(Tracer):
    __slots__ = ("_value",)

    def __init__(self, trace: Trace, value: Value, location: Location) -> None:
        self._trace = trace
        self._value = value
        self._type = value.type
        self._location = location


class Closure(NamedTuple):
    """A traced function. Its last arguments are the arrays that it closed over."""

    function: Function
    captures: list[Any]


class StagingTrace(Trace):
    """Writes operations into a function, for as long as its `with` block lasts.

    An ambient trace takes every operation. Any other takes those that depend on its arguments.
    Only a trace whose IR is kept embeds constants: elsewhere a new value would mean new code.
    """

    def __init__(self, transformation: str, *, ambient: bool, embeds: bool = False) -> None:
        super().__init__(transformation)
        self._start = user_location()
        self.builder = Builder(self._start.mlir)
        self._is_ambient = ambient
        self._embeds = embeds or _embeds_constants.get()
        self._captures: list[Any] = []
        #: Positions among the captures.
        self.zero_inputs: list[int] = []
        self._captured: dict[int, tuple[Any, Any, Value]] = {}
        self._tokens: list[Token[Any]] = []

    def __enter__(self) -> Self:
        self._tokens.append(_embeds_constants.set(self._embeds))
        if self._is_ambient:
            self._tokens.append(ambient_trace.set(self))
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.end(error)
        while self._tokens:
            token = self._tokens.pop()
            token.var.reset(token)

    def add_argument(self, type: ArrayType) -> StagedTracer:
        assert not self._captures
        return StagedTracer(self, self.builder.add_argument(type), self._start)

    def add_zero_input(self, type: ArrayType) -> StagedTracer:
        """An argument that can be added at any time, since it counts as a capture."""
        self.zero_inputs.append(len(self._captures))
        self._captures.append(wrap(np.zeros(type.shape, type.dtype), type.weak))
        return StagedTracer(self, self.builder.add_argument(type), user_location())

    def owns(self, x: Any) -> bool:
        return isinstance(x, Tracer) and x._trace is self

    def lift(self, operand: Any) -> Value:
        if isinstance(operand, Tracer):
            if operand._trace is self:
                return operand._value  # type: ignore[attr-defined]
            check_alive(operand)
        elif operand.ndim == 0 and (self._embeds or not operand):
            return Literal(self.builder, np.array(operand), type_of(operand))
        elif _is_all_zero(operand):
            return self._zeros(type_of(operand))
        elif self._embeds and operand.size <= MAX_EMBEDDED_ELEMENTS:
            return self.builder.constant(operand, type_of(operand))
        known = self._captured.get(id(operand))
        if known is None or not _is_unchanged(operand, known[1]):
            kept = snapshot(operand)
            self._captures.append(kept)
            # Holding the operand keeps its id from being used again.
            known = operand, kept, self.builder.add_argument(type_of(operand))
            self._captured[id(operand)] = known
        return known[2]

    def _zeros(self, type: ArrayType) -> Value:
        return _Zeros(fill(self.builder, type, 0).name, type)

    def process(self, primitive: Primitive, operands: Sequence[Any]) -> list[Any]:
        location = user_location()
        self.builder.location = location.mlir
        values = [*map(self.lift, operands)]
        results = primitive.emit(self.builder, values)
        if primitive.data_operands and all(map(_is_known_zero, values[: primitive.data_operands])):
            results = [self._zeros(value.type) for value in results]
        return [StagedTracer(self, value, location) for value in results]

    def finish(self, label: str, results: Sequence[Any]) -> Closure:
        self.builder.location = self._start.mlir
        values = [self.lift(to_operand(result)) for result in results]
        return Closure(self.builder.finish(label, values), self._captures)


def _is_all_zero(array: np.ndarray) -> bool:
    """Whether every bit is 0. The first element settles most cases."""
    return not (array.size and array.item(0)) and not array.ravel().view(np.uint8).any()


def _is_unchanged(operand: Any, kept: Any) -> bool:
    if operand is kept:
        return True
    same_type = operand.shape == kept.shape and operand.dtype == kept.dtype
    return same_type and operand.tobytes() == kept.tobytes()


def label_of(fun: Callable[..., Any]) -> str:
    return str(getattr(getattr(fun, "func", fun), "__name__", type(fun).__name__))


def stage(
    transformation: str, fun: Callable[..., Any], types: Sequence[ArrayType], embeds: bool = False
) -> tuple[Closure, trees.TreeDef]:
    """Traces `fun` on arrays of `types`. Also returns the structure of its result."""
    with StagingTrace(transformation, ambient=True, embeds=embeds) as trace:
        leaves, structure = trees.flatten(fun(*map(trace.add_argument, types)))
        return trace.finish(label_of(fun), leaves), structure
