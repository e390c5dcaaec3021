"""The state of a Python function while Hypothesis draws it."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import jax
import numpy as np
from hypothesis import strategies as st

from .vocabulary import vocabulary

T = TypeVar("T")
Shape = tuple[int, ...]

# Hypothesis shrinks towards the first. The large ones leave a tail in a vector.
SIZES = (2, 3, 1, 5, 2, 3, 1, 7, 0, 17, 37)
MOST_ELEMENTS = 2000


class Writer:
    """Every variable in `scope` is an array of f64. `k` is a traced integer, of value 1."""

    def __init__(self, draw: st.DrawFn, statement: Callable[["Writer"], None]) -> None:
        self.draw, self.statement = draw, statement
        self.lines: list[str] = []
        self.scope: list[str] = []
        self.shapes: dict[str, Shape] = {}
        self.arguments: list[str] = []
        self.depth = 0
        # Inside a derivative, a kink at a padded 0 would show each library's choice of slope.
        self.is_smooth = False
        # A custom rule does not cover what its function closes over.
        self.is_closed = False

    def pick(self, options: Sequence[T]) -> T:
        return self.draw(st.sampled_from(options))

    def number(self, low: int, high: int) -> int:
        return self.pick(range(low, high + 1))

    def flag(self) -> bool:
        return self.draw(st.booleans())

    def random_shape(self, low: int = 0, high: int = 3) -> Shape:
        shape = tuple(self.pick(SIZES) for _ in range(self.number(low, high)))
        return shape if math.prod(shape) <= MOST_ELEMENTS else tuple(min(n, 5) for n in shape)

    def fresh(self, prefix: str, shape: Shape = ()) -> str:
        name = f"{prefix}{len(self.shapes)}"
        self.shapes[name] = shape
        return name

    def argument(self, shape: Shape) -> str:
        self.arguments.append(self.fresh("x", shape))
        return self.arguments[-1]

    def line(self, text: str) -> None:
        self.lines.append("    " * (self.depth + 1) + text)

    def assign(self, expression: str, *shapes: Shape) -> list[str]:
        """Without `shapes`, there is one result, and JAX works out its shape."""
        names = [self.fresh("v", shape) for shape in shapes or [self.infer(expression)]]
        self.line(f"{', '.join(names)} = {expression}")
        self.scope += names
        return names

    def infer(self, expression: str) -> Shape:
        code = compile(expression, "<expression>", "eval")
        used = {n: np.empty(self.shapes[n]) for n in code.co_names if n in self.shapes}
        return jax.eval_shape(lambda v: eval(code, vocabulary(jax) | v), used | {"k": 1}).shape

    def value(self) -> str:
        """Most often a recent one, so that programs are deep."""
        return self.pick(self.scope[:-4:-1] * 2 + self.scope)

    def array(self, is_filled: bool = False) -> str:
        """A variable of rank 1 to 4. If `is_filled`, it has an element."""
        x = self.value()
        shape = self.shapes[x]
        if 1 <= len(shape) <= 4 and math.prod(shape) <= MOST_ELEMENTS and all(shape) >= is_filled:
            return x
        return self.shaped(tuple(max(n, int(is_filled)) for n in self.random_shape(1, 3)))

    def mean(self, x: str) -> str:
        """0 for an empty array. A sum would make a loop chaotic."""
        return f"xp.sum({x}) / {max(math.prod(self.shapes[x]), 1)}"

    def shaped(self, shape: Shape) -> str:
        fitting = [x for x in reversed(self.scope) if self.shapes[x] == shape]
        if fitting and self.number(0, 3) < 3:
            return self.pick(fitting)
        if not self.is_closed and self.flag():
            return self.argument(shape)
        x, count = self.value(), math.prod(shape)
        size = math.prod(self.shapes[x])
        if not size or self.flag():
            resized = f"xp.sin({self.mean(x)} + np.arange({count}))"
        else:
            resized = f"xp.ravel({x})[np.arange({count}) % {size}]"
        return self.assign(f"xp.reshape({resized}, {shape})", shape)[0]

    def broadcasting_to(self, shape: Shape) -> str:
        kept = shape[self.number(0, len(shape)) :]
        return self.shaped(tuple(1 if self.number(0, 3) == 3 else n for n in kept))

    def block(self, most: int) -> None:
        for _ in range(self.number(1, most)):
            self.statement(self)

    @contextlib.contextmanager
    def nested(self, header: str, parameters: list[str]) -> Iterator[None]:
        """The body of a `def`, which sees the variables around it."""
        self.line(header)
        outer = self.scope
        self.scope = parameters.copy() if self.is_closed else outer + parameters
        self.depth += 1
        if self.is_closed:
            self.line("k = np.array(1)")
        yield
        self.scope = outer
        self.depth -= 1

    @contextlib.contextmanager
    def restricted(self, flag: str) -> Iterator[None]:
        before = getattr(self, flag)
        setattr(self, flag, True)
        yield
        setattr(self, flag, before)
