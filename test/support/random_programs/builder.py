"""The text of a random program so far, and the values that its next statement can use."""

import itertools
import random
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

SIZES = [0, 1, 1, 2, 2, 2, 3, 3, 3, 3, 4, 5]


@dataclass(frozen=True)
class Value:
    name: str
    type: str
    shape: tuple[int, ...] | None = None
    """The sizes at run time, or None for a scalar."""

    @property
    def dims(self) -> list[str]:
        return self.type[7:].split("x")[:-1]


def tensor_type(dims: Sequence[object]) -> str:
    return f"tensor<{'x'.join([*map(str, dims), 'f64'])}>"


def names(values: Sequence[Value]) -> str:
    return ", ".join(v.name for v in values)


def types(values: Sequence[Value]) -> str:
    return ", ".join(v.type for v in values)


class Builder:
    """`statement` emits one statement, and returns the values that it adds to the scope.

    Each statement draws from a stream of its own, so that leaving out those in `skipped` changes
    the others little. If `is_plain`, it keeps clear of the faults of stock MLIR.
    """

    def __init__(
        self,
        seed: int,
        skipped: Collection[str],
        statement: Callable[["Builder"], list[Value]],
        is_plain: bool,
    ) -> None:
        self.name, self.seed, self.skipped = f"random{seed}", seed, skipped
        self.statement, self.is_plain = statement, is_plain
        self.random = random.Random(seed)
        self.dynamic_share = self.random.choice([0, 0, 0.4, 1])
        self.sizes = SIZES if self.random.random() < 0.3 else SIZES[1:]
        self.counter = itertools.count()
        self.lines: list[str] = []
        self.callees: list[str] = []
        self.statements: list[str] = []
        self.parameters: list[Value] = []
        self.args: list[np.ndarray] = []
        self.scope: list[Value] = []
        self.induction: list[str] = []
        self.path: list[int] = []

    def function(
        self, visibility: str, name: str, inputs: list[Value], results: list[Value]
    ) -> str:
        header = ", ".join(f"{v.name}: {v.type}" for v in inputs)
        return "\n".join(
            [
                f"func.func {visibility}@{name}({header}) -> ({types(results)}) {{",
                *self.lines,
                f"return {names(results)} : {types(results)}",
                "}",
            ]
        )

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def fresh(self, like: Value | None = None) -> Value:
        name = f"%v{next(self.counter)}"
        return Value(name, like.type, like.shape) if like else Value(name, "f64")

    def emit(self, op: str, type_: str = "f64", shape: Sequence[int] | None = None) -> Value:
        value = Value(self.fresh().name, type_, None if shape is None else tuple(shape))
        self.lines.append(f"{value.name} = {op}")
        return value

    def random_shape(self) -> tuple[int, ...]:
        return tuple(self.random.choices(self.sizes, k=self.random.choice([0, 1, 1, 2, 2, 3])))

    def random_type(self, shape: Sequence[int]) -> str:
        return tensor_type(["?" if self.chance(self.dynamic_share) else n for n in shape])

    def argument(self, shape: tuple[int, ...] | None) -> Value:
        value = Value(self.fresh().name, "f64" if shape is None else self.random_type(shape), shape)
        self.parameters.append(value)
        self.args.append(np.random.default_rng(self.random.getrandbits(32)).uniform(-1, 1, shape))
        return value

    def index(self, number: int) -> str:
        """A constant, or an argument that no pass can fold."""
        if not self.chance(self.dynamic_share):
            return self.emit(f"arith.constant {number} : index").name
        self.parameters.append(Value(self.fresh().name, "index"))
        self.args.append(np.array(number))
        return self.parameters[-1].name

    def threshold(self) -> str:
        return self.emit("arith.constant 0.1 : f64").name

    def position(self, count: int) -> str:
        """An index below `count`, which in a loop may vary."""
        if self.induction and self.chance(0.7):
            return self.emit(
                f"arith.remui {self.random.choice(self.induction)}, {self.index(count)} : index"
            ).name
        return self.index(self.random.randrange(count))

    def recent(self, candidates: Sequence[Value]) -> Value:
        return self.random.choice(candidates[-3:] if self.chance(0.7) else candidates)

    def scalar(self) -> Value:
        return self.recent([v for v in self.scope if v.shape is None])

    def tensor(self) -> Value:
        return self.recent([v for v in self.scope if v.shape is not None])

    def cast(self, value: Value, type_: str) -> Value:
        if value.type == type_:
            return value
        return self.emit(f"tensor.cast {value.name} : {value.type} to {type_}", type_, value.shape)

    def gather(self, table: Value, indices: Sequence[str]) -> Value:
        position = [
            self.emit(f"arith.remui {self.random.choice(indices)}, {self.index(n)} : index").name
            if indices
            else self.position(n)
            for n in table.shape
        ]
        return self.emit(f"tensor.extract {table.name}[{', '.join(position)}] : {table.type}")

    def dynamic_sizes(self, type_: str, shape: Sequence[int]) -> str:
        dims = type_[7:].split("x")
        return ", ".join(self.index(n) for n, dim in zip(shape, dims, strict=False) if dim == "?")

    def with_shape(self, shape: Sequence[int]) -> Value:
        shape, type_ = tuple(shape), self.random_type(shape)
        same, table = [v for v in self.scope if v.shape == shape], self.tensor()
        if same and self.chance(0.85):
            return self.recent(same)
        if 0 in table.shape or not shape or self.chance(0.5):
            return self.argument(shape)
        indices = [self.fresh().name for _ in shape]
        value = self.emit(f"tensor.generate {self.dynamic_sizes(type_, shape)} {{", type_, shape)
        self.lines.append(f"^bb0({', '.join(f'{i}: index' for i in indices)}):")
        self.lines.append(f"tensor.yield {self.gather(table, indices).name} : f64 }} : {type_}")
        return value

    def like(self, model: Value) -> Value:
        return (
            self.scalar()
            if model.shape is None
            else self.cast(self.with_shape(model.shape), model.type)
        )

    def filled(self, shape: Sequence[int]) -> Value:
        empty = self.empty(shape)
        element = (
            self.scalar()
            if self.chance(0.3)
            else self.emit(f"arith.constant {self.random.choice([0.0, 0.5])} : f64")
        )
        fill = f"linalg.fill ins({element.name} : f64) outs({empty.name} : {empty.type}) ->"
        return self.emit_tensor(fill, empty.type, shape)

    def apply(self, op: str, *operands: Value) -> Value:
        return self.emit(
            f"{op} {names(operands)} : {operands[0].type}", operands[0].type, operands[0].shape
        )

    @contextmanager
    def nested(self, *values: Value, induction: str | None = None) -> Iterator[None]:
        outer = self.scope, self.induction
        self.scope, self.induction = (
            [*self.scope, *values],
            [*self.induction, *filter(None, [induction])],
        )
        yield
        self.scope, self.induction = outer

    def emit_tensor(self, op: str, type_: str, shape: Sequence[int]) -> Value:
        """An op whose text ends in its result type."""
        return self.emit(f"{op} {type_}", type_, shape)

    def empty(self, shape: Sequence[int]) -> Value:
        type_ = self.random_type(shape)
        return self.emit_tensor(f"tensor.empty({self.dynamic_sizes(type_, shape)}) :", type_, shape)

    def block(self, count: int) -> None:
        outer, salt = self.random, self.random.randrange(1000)
        for number in range(count):
            self.path.append(salt * 10 + number)
            label = ".".join(map(str, self.path))
            if label not in self.skipped:
                self.statements.append(label)
                self.random = random.Random(f"{self.seed} {label}")
                self.scope = self.scope + self.statement(self)
            self.path.pop()
        self.random = outer
