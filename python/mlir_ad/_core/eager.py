"""Differentiation outside `jit`: each operation runs at once, so Python sees real values."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mlir_ad._core.array import Trace, Tracer, contents_of, release, snapshot, to_operand, type_of
from mlir_ad._core.dispatch import Primitive
from mlir_ad._core.locations import Location, user_location
from mlir_ad._core.nodes import (
    NO_HOOKS,
    Linearization,
    Node,
    PrimitiveNode,
    installed_hooks,
    present,
)
from mlir_ad._ir.sizes import shapes_may_agree
from mlir_ad._ir.types import ArrayType, is_inexact
from mlir_ad._primitives.layout import zeros


class EagerTracer(Tracer):
    """An active value. Its primal belongs to an enclosing trace, or is an array of its own."""

    __slots__ = ("_link", "_primal")

    def __init__(self, trace: Trace, primal: Any, link: Any, location: Location) -> None:
        self._trace = trace
        self._primal = primal
        #: The tangent in forward mode, and otherwise the value's number in the record.
        self._link = link
        self._type = type_of(primal)
        self._location = location

    def _contents(self) -> np.ndarray | None:
        return contents_of(self._primal)


class EagerTrace(Trace):
    def __init__(self, transformation: str) -> None:
        super().__init__(transformation)
        self._hooks = installed_hooks.get()

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *exception: object) -> None:
        self.is_running = False

    def owns(self, x: Any) -> bool:
        return type(x) is EagerTracer and x._trace is self

    def split(self, operands: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """The primals, which no user can write to, and the links, with None for inactive ones."""
        primals, links = [], []
        for x in operands:
            is_active = type(x) is EagerTracer and x._trace is self
            primals.append(x._primal if is_active else snapshot(x))
            links.append(x._link if is_active else None)
        return primals, links

    def process(self, primitive: Primitive, operands: Sequence[Any]) -> list[Any]:
        primals, links = self.split(operands)
        return self.add_node(PrimitiveNode(primitive, primals, present(links)), links)

    def add_node(self, node: Node, links: Sequence[Any]) -> list[Any]:
        raise NotImplementedError

    def _execute(self, node: Node, keeps_tape: bool) -> list[Any]:
        if self._hooks is NO_HOOKS:
            outputs = node._run(keeps_tape)
        else:
            outputs = [release(to_operand(x)) for x in self._hooks.execute(node)]
        node._output_types = [*map(type_of, outputs)]
        return outputs

    def _linearize(self, node: Node) -> Linearization:
        linear = self._hooks.linearize(node)
        if self._hooks is NO_HOOKS:
            return linear
        inputs = [*map(type_of, node._operands)]
        return Linearization(
            lambda seeds: _checked(linear.jvp(_copies(seeds)), node._output_types, node),
            lambda seeds: _checked(linear.vjp(_copies(seeds)), inputs, node),
        )


def _copies(values: Sequence[Any]) -> list[Any]:
    return [None if x is None else release(x) for x in values]


def _checked(values: Sequence[Any], types: Sequence[ArrayType], node: Node) -> list[Any]:
    values = [None if x is None else to_operand(x) for x in values]
    if len(values) != len(types) or not all(
        x is None or (x.dtype == type.dtype and shapes_may_agree(x.shape, type.shape))
        for x, type in zip(values, types, strict=False)
    ):
        got = [None if x is None else type_of(x) for x in values]
        raise TypeError(
            f"the linearization of {node.name} at {node.location} gave {got}, not {types}"
        )
    return values


class ForwardTrace(EagerTrace):
    """Carries a tangent beside each value, and so keeps no record."""

    def add_node(self, node: Node, links: Sequence[Any]) -> list[Any]:
        # One kernel for both would leave the primal as unknown as a staged tangent is.
        if self._hooks is NO_HOOKS and all(t is None or contents_of(t) is not None for t in links):
            outputs, tangents = node._run_with_tangents(links)
        else:
            outputs = self._execute(node, keeps_tape=False)
            is_constant = not any(is_inexact(x.dtype) for x in outputs)
            tangents = [None] * len(outputs) if is_constant else [*self._linearize(node).jvp(links)]
        return [
            x if tangent is None else EagerTracer(self, x, tangent, node.location)
            for x, tangent in zip(outputs, tangents, strict=True)
        ]


class _Step(NamedTuple):
    node: Node
    linear: Linearization
    #: The numbers of the values, with None for inactive ones.
    inputs: Sequence[int | None]
    outputs: Sequence[int | None]


class RecordTrace(EagerTrace):
    """Records the active operations. The finished record is only read, by any number of sweeps."""

    def __init__(self, transformation: str, keeps_tapes: bool) -> None:
        super().__init__(transformation)
        self._keeps_tapes = keeps_tapes
        self._numbers = itertools.count()
        self._inputs: list[int] = []
        self._steps: list[_Step] = []

    def add_input(self, primal: Any) -> EagerTracer:
        self._inputs.append(next(self._numbers))
        return EagerTracer(self, snapshot(primal), self._inputs[-1], user_location())

    def add_zero_input(self, type: ArrayType) -> EagerTracer:
        return self.add_input(zeros(type))

    def add_node(self, node: Node, links: Sequence[Any]) -> list[Any]:
        outputs = self._execute(node, self._keeps_tapes)
        numbers = [next(self._numbers) if is_inexact(x.dtype) else None for x in outputs]
        if present(numbers):
            self._steps.append(_Step(node, self._linearize(node), links, numbers))
        return [
            x if number is None else EagerTracer(self, x, number, node.location)
            for x, number in zip(outputs, numbers, strict=True)
        ]

    def push_forward(self, tangents: Sequence[Any], outputs: Sequence[int | None]) -> list[Any]:
        """Takes the tangents of the inputs. Steps that reach none of `outputs` are skipped."""
        needed = set(outputs)
        steps = []
        for step in reversed(self._steps):
            if any(number is not None and number in needed for number in step.outputs):
                needed.update(step.inputs)
                steps.append(step)
        known: dict[int | None, Any] = dict(zip(self._inputs, tangents, strict=True))
        for step in reversed(steps):
            seeds = [*map(known.get, step.inputs)]
            if present(seeds):
                known.update(zip(step.outputs, _sweep(step, step.linear.jvp, seeds), strict=True))
                known.pop(None, None)
        return [*map(known.get, outputs)]

    def pull_back(self, cotangents: Sequence[Any], outputs: Sequence[int | None]) -> list[Any]:
        """Gives the cotangents of the inputs."""
        totals: dict[int | None, Any] = {}

        def accumulate(numbers: Sequence[int | None], values: Sequence[Any]) -> None:
            for number, value in zip(numbers, values, strict=True):
                if number is not None and value is not None:
                    is_first = number not in totals
                    totals[number] = (
                        value if is_first else to_operand(self._hooks.add(totals[number], value))
                    )

        accumulate(outputs, cotangents)
        for step in reversed(self._steps):
            seeds = [totals.pop(number, None) for number in step.outputs]
            if present(seeds):
                accumulate(step.inputs, _sweep(step, step.linear.vjp, seeds))
        return [*map(totals.get, self._inputs)]


def _sweep(step: _Step, linear: Any, seeds: Sequence[Any]) -> Any:
    try:
        return linear(seeds)
    except FloatingPointError as error:
        cause = f"{step.node.location}: in the derivative of {step.node.name}"
        raise FloatingPointError(f"{cause}, asked for at {error}") from None
