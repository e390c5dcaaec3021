"""A Hypothesis strategy for Python functions that run on both `mlir_ad` and JAX."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType

import jax
import numpy as np
from function_table import namespace
from hypothesis import strategies as st

from . import arrays, control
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


def helpers(library: ModuleType) -> dict[str, object]:
    """What JAX lacks is given to it in a plainer form."""
    lax = library.lax

    def repeat(count, one, step, carry):
        if library is jax:
            return lax.fori_loop(0, count, step, carry)
        return lax.while_loop(
            lambda s: s[0] < count * one, lambda s: (s[0] + 1, step(*s)), (0, carry)
        )[1]

    def scan(step, carry, xs, reverse, checkpoint):
        def split(carry, x):
            *carry, y = step(*carry, x)
            return carry, y

        options = {} if library is jax else {"checkpoint": checkpoint}
        carry, ys = lax.scan(split, carry, xs, reverse=reverse, **options)
        return [*carry, ys]

    def doubled_slope(function, mode):
        """A rule that differs from the true derivative shows whether it is used."""

        def doubled(values):
            return library.tree.map(lambda x: 2 * x, values)

        if library is jax or mode == "jvp":
            custom = library.custom_jvp(function)
            custom.defjvp(lambda x, dx: (custom(*x), doubled(library.jvp(function, x, dx)[1])))
        else:
            custom = library.custom_vjp(function)
            custom.defvjp(
                lambda *x: (custom(*x), x), lambda x, dy: doubled(library.vjp(function, *x)[1](dy))
            )
        return custom

    return {"ad": library, "repeat": repeat, "scan": scan, "doubled_slope": doubled_slope}


@dataclass(frozen=True)
class Function:
    """The text of `f(k, *arrays)`, which returns a list."""

    text: str
    shapes: list[Shape]

    def __repr__(self) -> str:
        return f"\n# Shapes: {self.shapes}\n{self.text}\n"

    def on(self, library: ModuleType) -> Callable[..., list]:
        names = namespace(library) | helpers(library)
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
