"""The table of rules, each of which translates one of ATen's ops."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from mlir_ad._ir.types import ArrayType
from mlir_ad._torch.program import Step, Variable


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


class Cost(enum.Enum):
    """What the backward pass would pay to compute an op's result again."""

    #: It only says where elements are.
    FREE = enum.auto()
    #: It fuses into the kernel that reads it.
    CHEAP = enum.auto()
    HIGH = enum.auto()


class Translator(Protocol):
    is_backward: bool

    def type_of(self, variable: Variable) -> ArrayType: ...

    def keep(self, step: Step, x: Any) -> Any: ...

    def run_block(
        self, steps: Sequence[Step], given: dict[Variable, Any], results: Sequence[Variable]
    ) -> list[Any]: ...


class Site(NamedTuple):
    """A step that is being translated."""

    translator: Translator
    step: Step
    results: list[ArrayType]

    @property
    def result(self) -> ArrayType:
        return self.results[0]

    def keep(self, x: Any) -> Any:
        """`x`, which the forward pass saves so that the backward pass need not compute it."""
        return self.translator.keep(self.step, x)


class Rule(NamedTuple):
    #: `emit(site, **arguments)` returns an array or a list of them.
    emit: Callable[..., Any]
    #: Those that it takes, under the schema's names. But `self` and `input` are called `x`.
    parameters: frozenset[str] | None
    cost: Cost
    #: If a group holds every active argument, the derivative reads no float in that group.
    linear_in: tuple[frozenset[str], ...]
    #: Whether it takes 16-bit floats as they are. Any other rule gets them as float32.
    moves_only: bool

    def takes(self, name: str) -> bool:
        return self.parameters is None or name in self.parameters


RULES: dict[str, Rule] = {}


def rule(
    names: str, cost: Cost = Cost.HIGH, linear_in: str = "", moves_only: bool = False
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Enters a function for the ops in `names`. Commas part the groups of `linear_in`.

    A name without an overload stands for all that have no rule of their own.
    """

    def enter(emit: Callable[..., Any]) -> Callable[..., Any]:
        declared = [*inspect.signature(emit).parameters.values()][1:]
        takes_all = any(p.kind is p.VAR_KEYWORD for p in declared)
        parameters = None if takes_all else frozenset(p.name for p in declared)
        groups = tuple(map(words, linear_in.split(",")))
        RULES.update(dict.fromkeys(names.split(), Rule(emit, parameters, cost, groups, moves_only)))
        return emit

    return enter


def layout_rule(names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Enters a function for ops that show the elements of `x` in another arrangement."""
    return rule(names, Cost.FREE, "x", moves_only=True)
