"""Chooses what the forward pass saves, and what the backward pass computes again.

The backward pass is the VJP of the whole program, in which each saved value takes the place of the
ops that computed it. The compiler then drops the ops that the derivative does not read.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mlir_ad._ir.types import is_inexact
from mlir_ad._torch.program import Step, Variable, variables_in
from mlir_ad._torch.table import RULES, Cost


class Residuals(NamedTuple):
    #: Operands of the program and results of steps.
    saved: set[Variable]
    #: The steps that the backward pass holds, for their derivatives or for their values.
    steps: set[Step]


def _read_by_derivative(step: Step) -> Iterator[Variable]:
    by_name = {name: [*variables_in(value)] for name, value in step.arguments.items()}
    active = {name for name, values in by_name.items() if any(x.is_active for x in values)}
    linear = next((group for group in RULES[step.name].linear_in if active <= group), frozenset())
    for name, values in by_name.items():
        yield from (x for x in values if name not in linear or not is_inexact(x.dtype))


def choose_residuals(steps: Sequence[Step], results: Sequence[Variable]) -> Residuals:
    producers = {x: step for step in steps for x in step.results}
    reached, held = {x for x in results if x.is_active}, set()
    needed: set[Variable] = set()
    #: A product reads its operands from memory, so computing them again would be a pass of its own.
    stored: set[Variable] = set()

    def sources(x: Variable) -> Iterator[Variable]:
        step = producers.get(x)
        if step is None or RULES[step.name].cost is not Cost.FREE:
            yield x
        else:
            for operand in step.operands:
                yield from sources(operand)

    for step in reversed(steps):
        if not reached.isdisjoint(step.results):
            held.add(step)
            reached.update(x for x in step.operands if x.is_active)
            needed.update(_read_by_derivative(step))
            if RULES[step.name].cost is Cost.HIGH:
                stored.update(y for x in _read_by_derivative(step) for y in sources(x))
    at_hand = {y for x in needed for y in sources(x)}

    def is_worth_repeating(step: Step, wanted: set[Variable]) -> bool:
        cost = RULES[step.name].cost
        if cost is not Cost.CHEAP or not stored.isdisjoint(wanted):
            return cost is Cost.FREE
        return all(y in at_hand or y not in producers for x in step.operands for y in sources(x))

    saved = set()
    for step in reversed(steps):
        wanted = needed.intersection(step.results)
        if wanted and is_worth_repeating(step, wanted):
            held.add(step)
            needed.update(step.operands)
        else:
            saved |= wanted
    return Residuals(saved | (needed - producers.keys()), held)
