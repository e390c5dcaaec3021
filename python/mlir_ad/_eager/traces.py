"""Differentiation outside `jit`: each operation runs at once, so Python sees real values."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mlir_ad._core.array import Trace, Tracer, contents_of, release, snapshot, to_operand, type_of
from mlir_ad._core.dispatch import Primitive
from mlir_ad._core.locations import Location, user_location
from mlir_ad._eager import singularities
from mlir_ad._eager.nodes import (
    NO_HOOKS,
    Linearization,
    Node,
    PrimitiveNode,
    installed_hooks,
    present,
)
from mlir_ad._ir.sizes import shapes_may_agree
from mlir_ad._ir.types import ArrayType, is_inexact
from mlir_ad._primitives import probes
from mlir_ad._primitives.elementwise import map_elements
from mlir_ad._primitives.layout import zeros


class EagerTracer(Tracer):
    """An active value. Its primal belongs to an enclosing trace, or is an array of its own."""

    __slots__ = ("_left", "_link", "_primal")

    def __init__(self, trace: Trace, primal: Any, link: Any, location: Location) -> None:
        self._trace = trace
        self._primal = primal
        #: A `Tangent` in forward mode, and otherwise the value's number in the record.
        self._link = link
        #: After a kink under a further derivative: the same value on the left side of the kink.
        self._left: EagerTracer | None = None
        self._type = type_of(primal)
        self._location = location

    def _contents(self) -> np.ndarray | None:
        return contents_of(self._primal)


def _mean(right: Any, left: Any) -> Any:
    return right * 0.5 + left * 0.5


class EagerTrace(Trace):
    #: The one of "jvp" and "vjp" that its operations are sure to have.
    mode: str

    def __init__(self, transformation: str) -> None:
        super().__init__(transformation)
        self._hooks = installed_hooks.get()

    def __enter__(self) -> Any:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.end(error)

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
        active = present(links)
        if not self._has_sides(operands) and not self._meets_kink(primitive, primals, active):
            return self.add_node(PrimitiveNode(primitive, primals, active), links)
        # The sides of a kernel for any size are one kernel, unless it has a kink.
        is_sided = (
            not primitive.takes_any_size
            or singularities.find_hazards(primitive, primals, active).has_kink
        )
        return self._add_sides(
            operands,
            lambda is_left, *given: PrimitiveNode(
                probes.one_sided(primitive, is_left) if is_sided else primitive, *given
            ),
        )

    def add_custom_node(self, operands: Sequence[Any], make: Callable[..., Node]) -> list[Any]:
        """`make(primals, active)` gives the node."""
        if self._has_sides(operands):
            return self._add_sides(operands, lambda _, *given: make(*given))
        primals, links = self.split(operands)
        return self.add_node(make(primals, present(links)), links)

    def _has_sides(self, operands: Sequence[Any]) -> bool:
        return any(self.owns(x) and x._left is not None for x in operands)

    def _meets_kink(self, primitive: Primitive, primals: Sequence[Any], active: Any) -> bool:
        """A first derivative needs no sides: the slope 0 is their mean."""
        return (
            any(type(x) is EagerTracer for x in primals)
            and singularities.find_hazards(primitive, primals, active).has_kink
            and singularities.meets_kink(self.mode, primitive, primals, active)
        )

    def _add_sides(self, operands: Sequence[Any], make: Callable[..., Node]) -> list[Any]:
        def add(is_left: bool, given: Sequence[Any]) -> list[Any]:
            primals, links = self.split(given)
            return self.add_node(make(is_left, primals, present(links)), links)

        results = add(False, operands)
        if any(map(self.owns, results)):
            lefts = [x._left if self.owns(x) and x._left is not None else x for x in operands]
            for right, left in zip(results, add(True, lefts), strict=True):
                if self.owns(right):
                    right._left = left
        return results

    def join_sides(self, values: Sequence[Any]) -> list[Any]:
        """Takes the mean of the two sides of each value that has them."""

        def join(x: Any) -> Any:
            right = EagerTracer(self, x._primal, x._link, x._location)
            return map_elements("mean", _mean, right, x._left)

        return [join(x) if self._has_sides([x]) else x for x in values]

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


class Tangent(NamedTuple):
    value: Any
    #: None unless the primal is steep.
    mask: Any = None


def _follow_poles(node: Node, given: Sequence[Tangent | None], got: Sequence[Any]) -> list[Any]:
    """The tangents `got` of a node's outputs, with their masks."""
    masks: Sequence[Any] = [None if t is None else t.mask for t in given]
    if (
        present(got)
        and singularities.watches_poles()
        and (present(masks) or node._meets_pole("jvp"))
    ):
        masks = node._push_masks(_values(given), masks, got)
    else:
        masks = [None] * len(got)
    return [
        None if t is None else Tangent(singularities.spoil(t, mask), mask)
        for t, mask in zip(got, masks, strict=True)
    ]


def _values(tangents: Sequence[Tangent | None]) -> list[Any]:
    return [None if t is None else t.value for t in tangents]


class ForwardTrace(EagerTrace):
    """Carries a tangent beside each value, and so keeps no record."""

    mode = "jvp"

    def add_node(self, node: Node, links: Sequence[Any]) -> list[Any]:
        seeds = _values(links)
        # One kernel for both would leave the primal as unknown as a staged tangent is.
        if self._hooks is NO_HOOKS and all(t is None or contents_of(t) is not None for t in seeds):
            outputs, tangents = node._run_with_tangents(seeds)
        else:
            outputs = self._execute(node, keeps_tape=False)
            is_constant = not any(is_inexact(x.dtype) for x in outputs)
            tangents = [None] * len(outputs) if is_constant else [*self._linearize(node).jvp(seeds)]
        return [
            x if tangent is None else EagerTracer(self, x, tangent, node.location)
            for x, tangent in zip(outputs, _follow_poles(node, links, tangents), strict=True)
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
        self.mode = "jvp" if transformation in ("jacfwd", "linearize") else "vjp"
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
        known: dict[int | None, Any] = {
            number: Tangent(t)
            for number, t in zip(self._inputs, tangents, strict=True)
            if t is not None
        }
        for step in reversed(steps):
            seeds = [*map(known.get, step.inputs)]
            if present(seeds):
                got = _sweep(step, step.linear.jvp, _values(seeds))
                known.update(zip(step.outputs, _follow_poles(step.node, seeds, got), strict=True))
                known.pop(None, None)
        return _values([*map(known.get, outputs)])

    def pull_back(self, cotangents: Sequence[Any], outputs: Sequence[int | None]) -> list[Any]:
        """Gives the cotangents of the inputs."""
        totals = _Totals(self._hooks.add, outputs, cotangents)
        watches, reached = singularities.watches_poles(), None
        for step in reversed(self._steps):
            seeds, node = totals.take(step.outputs), step.node
            if not present(seeds):
                continue
            got = _sweep(step, step.linear.vjp, seeds)
            if (
                watches
                and node._may_have_pole("vjp")
                and singularities.may_hold_zero(seeds)
                and node._meets_pole("vjp")
            ):
                reached = reached or self._find_reached_poles(cotangents, outputs)
                got = [*map(singularities.spoil, got, reached.get(node, [None] * len(got)))]
            totals.add(step.inputs, got)
        return totals.take(self._inputs)

    def _find_reached_poles(
        self, cotangents: Sequence[Any], outputs: Sequence[int | None]
    ) -> dict[Node, list[Any]]:
        """For the inputs of each node, where a path with no exact zero leads through its poles."""
        steep: set[int | None] = set()
        steps = []
        for step in self._steps:
            if not steep.isdisjoint(step.inputs) or step.node._meets_pole("vjp"):
                steps.append(step)
                steep.update(step.outputs)
                steep.discard(None)
        masks = _Totals(NO_HOOKS.add, outputs, [*map(singularities.mask_nonzero, cotangents)])
        reached = {}
        for step in reversed(steps):
            if present(seeds := masks.take(step.outputs)):
                positions = [i for i, number in enumerate(step.inputs) if number in steep]
                reached[step.node], passed = step.node._pull_masks(seeds, positions)
                masks.add(step.inputs, passed)
        return reached


class _Totals:
    """The sum so far for each value of a record."""

    def __init__(self, add: Any, numbers: Sequence[int | None], values: Sequence[Any]) -> None:
        self._add = add
        self._sums: dict[int | None, Any] = {}
        self.add(numbers, values)

    def add(self, numbers: Sequence[int | None], values: Sequence[Any]) -> None:
        sums = self._sums
        for number, value in zip(numbers, values, strict=True):
            if number is not None and value is not None:
                sums[number] = (
                    to_operand(self._add(sums[number], value)) if number in sums else value
                )

    def take(self, numbers: Sequence[int | None]) -> list[Any]:
        return [self._sums.pop(number, None) for number in numbers]


def _sweep(step: _Step, linear: Any, seeds: Sequence[Any]) -> Any:
    try:
        return linear(seeds)
    except FloatingPointError as error:
        cause = f"{step.node.location}: in the derivative of {step.node.name}"
        raise FloatingPointError(f"{cause}, asked for at {error}") from None
