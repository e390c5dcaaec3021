"""A Hypothesis strategy for Python functions that run on both `mlir_ad` and JAX."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

import numpy as np
from hypothesis import strategies as st

from . import arrays, control
from .vocabulary import vocabulary
from .writer import Shape, Writer

PLAIN = [
    *[arrays.elementwise] * 3,
    *[arrays.reduction, arrays.contraction, arrays.read, arrays.update, arrays.rearrange] * 2,
    *[arrays.along_axis, arrays.moving_slice, arrays.window],
]
NESTED = [
    *[control.counted_loop, control.scan, control.branch] * 2,
    *[control.wrapped, control.custom_rule, control.mapped, control.mapped, control.derivative],
]
DEEPEST = 2


@dataclass(frozen=True)
class Function:
    """The text of `f(k, *arrays)`, which returns a list."""

    text: str
    shapes: list[Shape]

    def _repr_pretty_(self, printer, _is_cycle) -> None:
        printer.text(f"\n# Shapes: {self.shapes}\n{self.text}\n")

    def on(self, library: ModuleType) -> Callable[..., list]:
        names = vocabulary(library)
        exec(self.text, names)
        return names["f"]

    def point(self) -> list[np.ndarray]:
        """Random, so that it is on no kink. Hypothesis would aim at them."""
        random = np.random.default_rng(0)
        return [random.uniform(-1, 1, shape) for shape in self.shapes]


def statement(w: Writer) -> None:
    w.pick(PLAIN + NESTED if w.depth < DEEPEST else PLAIN)(w)


@st.composite
def functions(draw: st.DrawFn) -> Function:
    w = Writer(draw, statement)
    w.scope.append(w.argument(w.random_shape()))
    w.block(6)
    results = control.listed([w.scope[-1], w.value(), w.value()])
    arguments = ", ".join(w.arguments)
    lines = [f"def f(k, {arguments}):", f"    [{arguments}] = map(xp.asarray, [{arguments}])"]
    text = "\n".join([*lines, *w.lines, f"    return {results}"])
    return Function(text, [w.shapes[x] for x in w.arguments])
