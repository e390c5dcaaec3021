"""The operations that eager differentiation records, and the hooks that see them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from mlir_ad._core import options
from mlir_ad._core.array import release, type_of
from mlir_ad._core.dispatch import Primitive, bind, innermost_trace
from mlir_ad._core.locations import Location, user_location
from mlir_ad._eager import singularities
from mlir_ad._eager.tapes import TapedProgram, taped_program
from mlir_ad._ir.types import ArrayType, is_inexact
from mlir_ad._primitives import requests
from mlir_ad._primitives.elementwise import map_elements
from mlir_ad._primitives.layout import zeros


class Linearization(NamedTuple):
    """The derivative of a node. In every list, None stands for zero.

    `jvp` maps the tangents of the inputs to those of the outputs, and `vjp` maps the cotangents
    of the outputs to those of the inputs.
    """

    jvp: Callable[[Sequence[Any]], Sequence[Any]]
    vjp: Callable[[Sequence[Any]], Sequence[Any]]


class Node:
    """One recorded operation: an array function, a loop, or a whole `jit` function."""

    #: Such as "sin" or "matmul", or the name of the user's function.
    name: str
    #: The positions of the inputs that depend on what is being differentiated.
    active: tuple[int, ...]
    location: Location
    _output_types: list[ArrayType]

    def __init__(self, name: str, operands: list[Any], active: tuple[int, ...]) -> None:
        self.name, self._operands, self.active = name, operands, active
        self.location = user_location()

    @property
    def inputs(self) -> list[Any]:
        return [*map(release, self._operands)]

    def _run(self, keeps_tape: bool) -> list[Any]:
        raise NotImplementedError

    def _run_with_tangents(self, tangents: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        outputs = self._run(keeps_tape=False)
        self._output_types = [*map(type_of, outputs)]
        return outputs, self._jvp(tangents)

    def _jvp(self, tangents: Sequence[Any]) -> list[Any]:
        raise NotImplementedError

    def _vjp(self, cotangents: Sequence[Any]) -> list[Any]:
        raise NotImplementedError

    # The defaults below suit a rule that runs as Python. Its products are plain, so in reverse its
    # own poles absorb nothing, and forward any infinity that it gives may come from one.

    def _may_have_pole(self, mode: str) -> bool:
        return mode == "jvp"

    def _meets_pole(self, mode: str) -> bool:
        return mode == "jvp"

    def _push_masks(self, tangents: Sequence[Any], masks: Sequence[Any], got: Any) -> list[Any]:
        """The masks of the outputs, whose tangents are `got`."""
        return [*map(singularities.mask_infinite, got)]

    def _pull_masks(self, masks: Sequence[Any], steep: Sequence[int]) -> tuple[Any, list[Any]]:
        """For each input, where the node's own poles reach it, and its mask if it is `steep`."""
        nothing = [None] * len(self._operands)
        if not steep:
            return nothing, nothing
        return nothing, [*map(singularities.mask_infinite, self._vjp(masks))]


def present(values: Sequence[Any]) -> tuple[int, ...]:
    return tuple([i for i, value in enumerate(values) if value is not None])


def spread(values: Sequence[Any], positions: Sequence[int], count: int) -> list[Any]:
    """A list of `count` entries, with None at every other position."""
    result = [None] * count
    for position, value in zip(positions, values, strict=True):
        result[position] = value
    return result


def or_zeros(values: Sequence[Any], types: Sequence[ArrayType]) -> list[Any]:
    return [zeros(t) if x is None else x for x, t in zip(values, types, strict=True)]


class PrimitiveNode(Node):
    """Its derivative is another primitive, which is compiled once like any other."""

    def __init__(self, primitive: Primitive, operands: list[Any], active: tuple[int, ...]) -> None:
        super().__init__(primitive.name, operands, active)
        self._primitive = primitive
        self._tape: tuple[TapedProgram, list[Any]] | None = None
        self._is_at_pole: bool | None = None

    def _run(self, keeps_tape: bool) -> list[Any]:
        # A small kernel's derivative needs little besides its inputs, so it has no tape.
        if not keeps_tape or self._primitive.takes_any_size or innermost_trace(self._operands):
            return bind(self._primitive, *self._operands)
        types = map(type_of, self._operands)
        program = taped_program(self._primitive, self.active, options.current(), *types)
        outputs, residuals = program.run(self._operands)
        self._tape = program, residuals
        return outputs

    def _derive(self, mode: str, wrt: Any, outputs: Any, seeds: Sequence[Any]) -> list[Any]:
        primitive = requests.derivative(mode, self._primitive, len(self._operands), wrt, outputs)
        return bind(primitive, *self._operands, *[seed for seed in seeds if seed is not None])

    def _run_with_tangents(self, tangents: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        values = self._derive("jvp", present(tangents), None, tangents)
        count = len(values) - len(requests.inexact_positions(values)) // 2
        outputs = values[:count]
        self._output_types = [*map(type_of, outputs)]
        return outputs, spread(values[count:], requests.inexact_positions(outputs), count)

    def _jvp(self, tangents: Sequence[Any]) -> list[Any]:
        floats = requests.inexact_positions(self._output_types)
        if self._tape and not innermost_trace(tangents):
            types = [type_of(self._operands[i]) for i in self.active]
            seeds = or_zeros([tangents[i] for i in self.active], types)
            values = self._tape[0].sweep("jvp", self._tape[1], seeds)
        else:
            values = self._derive("jvp", present(tangents), floats, tangents)
        return spread(values, floats, len(self._output_types))

    def _vjp(self, cotangents: Sequence[Any]) -> list[Any]:
        if self._tape and not innermost_trace(cotangents):
            pairs = zip(cotangents, self._output_types, strict=True)
            seeds = [zeros(t) if x is None else x for x, t in pairs if is_inexact(t.dtype)]
            values = self._tape[0].sweep("vjp", self._tape[1], seeds)
        else:
            values = self._derive("vjp", self.active, present(cotangents), cotangents)
        return spread(values, self.active, len(self._operands))

    def _may_have_pole(self, mode: str) -> bool:
        return singularities.find_hazards(self._primitive, self._operands, self.active).has_pole

    def _meets_pole(self, mode: str) -> bool:
        if self._is_at_pole is None:
            self._is_at_pole = self._may_have_pole(mode) and singularities.meets_pole(
                mode, self._primitive, self._operands, self.active, self._output_types
            )
        return self._is_at_pole

    def _push_masks(self, tangents: Sequence[Any], masks: Sequence[Any], got: Any) -> list[Any]:
        wrt, steep = present(tangents), present(masks)
        floats = requests.inexact_positions(self._output_types)
        seeds = [*(tangents[i] for i in wrt), *(masks[i] for i in steep)]
        found = singularities.probe(
            "jvp", self._primitive, self._operands, wrt, steep, floats, seeds
        )
        return spread(found, floats, len(got))

    def _pull_masks(self, masks: Sequence[Any], steep: Sequence[int]) -> tuple[Any, list[Any]]:
        given, count = present(masks), len(self._operands)
        seeds = [masks[i] for i in given]
        found = singularities.probe(
            "vjp", self._primitive, self._operands, self.active, tuple(steep), given, seeds
        )
        own, passed = found[: len(self.active)], found[len(self.active) :]
        return spread(own, self.active, count), spread(passed, steep, count)


def _sum(a: Any, b: Any) -> Any:
    return a + b


class Hooks:
    """Subclass this to see or replace the steps of eager differentiation.

    Each method's default does the usual work, so an override can call it through `super()`.
    """

    def execute(self, node: Node) -> Sequence[Any]:
        """Computes the outputs of a node."""
        return node._run(keeps_tape=False)

    def linearize(self, node: Node) -> Linearization:
        """Gives the derivative of a node that has been executed."""
        return Linearization(node._jvp, node._vjp)

    def add(self, a: Any, b: Any) -> Any:
        """Adds two cotangents of a value that was used more than once."""
        return map_elements("add", _sum, a, b)


NO_HOOKS = Hooks()
installed_hooks: ContextVar[Hooks] = ContextVar("installed_hooks", default=NO_HOOKS)
