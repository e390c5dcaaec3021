"""A graph as a list of ops without side effects on tensors: no views and no updates in place."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import sympy

from mlir_ad._core.locations import Location
from mlir_ad._ir.types import DType


@dataclasses.dataclass(eq=False)
class Variable:
    #: Integers, and SymPy's expressions for dynamic sizes.
    shape: tuple[Any, ...]
    dtype: DType
    #: Whether it depends, for autograd, on an input that requires grad.
    is_active: bool = False


class Formula(NamedTuple):
    """A number that is known when the graph runs."""

    expression: sympy.Expr
    #: The symbols that stand for the element of a tensor.
    items: dict[sympy.Symbol, Variable]


@dataclasses.dataclass(eq=False)
class Step:
    #: The key of its rule.
    name: str
    arguments: dict[str, Any]
    results: list[Variable]
    location: Location | None = None

    @property
    def operands(self) -> list[Variable]:
        return [*variables_in([*self.arguments.values()])]


class Stored(NamedTuple):
    """A variable that crosses to or from PyTorch, with its axes from the outermost in memory."""

    variable: Variable
    order: tuple[int, ...]


class Call(NamedTuple):
    """An op that PyTorch runs for us. Its arguments may hold formulas and blanks."""

    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Blank(NamedTuple):
    """A tensor whose elements do not matter."""

    shape: list[Any]
    strides: list[Any]
    dtype: Any


class Alias(NamedTuple):
    """An output of the graph: views, each of the one before, of an input or of a result."""

    is_of_input: bool
    position: int
    views: tuple[tuple[Call, int | None], ...] = ()


class Update(NamedTuple):
    """A result that is written to an input."""

    input: int
    result: int
    #: Whether autograd records the write.
    is_recorded: bool


@dataclasses.dataclass
class Program:
    #: By position among the graph's inputs.
    inputs: dict[int, Stored]
    #: The positions of the graph's integer inputs, by their symbols.
    symbols: dict[sympy.Symbol, int]
    #: Those symbols that cannot be negative.
    sizes: list[sympy.Symbol]
    #: Random tensors, which PyTorch draws in this order before each run.
    draws: list[tuple[Stored, Call]]
    steps: list[Step]
    results: list[Stored]
    updates: list[Update]
    #: Aliases, formulas and constants.
    outputs: list[Any]
    leaves_grad_enabled: bool

    @property
    def operands(self) -> list[Stored]:
        return [*self.inputs.values(), *(stored for stored, _ in self.draws)]


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Looks into lists, dicts and plain tuples. Any named tuple is a leaf."""
    if isinstance(value, dict):
        return {key: map_leaves(function, x) for key, x in value.items()}
    if isinstance(value, list | tuple) and not hasattr(value, "_fields"):
        return [map_leaves(function, x) for x in value]
    return function(value)


def leaves_of(value: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, value)
    return found


def variables_in(value: Any) -> Iterator[Variable]:
    for leaf in leaves_of(value):
        if isinstance(leaf, Variable):
            yield leaf
        elif isinstance(leaf, Formula):
            yield from leaf.items.values()


def live_steps(steps: Sequence[Step], results: Iterable[Variable]) -> list[Step]:
    """The steps that `results` need, and the checks, which have no results."""
    needed, kept = set(results), []
    for step in reversed(steps):
        if not step.results or not needed.isdisjoint(step.results):
            kept.append(step)
            needed.update(step.operands)
    return kept[::-1]
