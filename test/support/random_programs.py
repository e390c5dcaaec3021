"""A seeded generator of smooth programs over linalg, tensor, scf and calls."""

import itertools
import math
import random
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

SIZES = [0, 1, 1, 2, 2, 2, 3, 3, 3, 3, 4, 5]
UNARY = ["math.sin", "math.cos", "math.tanh", "math.atan", "math.erf", "math.asinh", "arith.negf"]
BINARY = ["arith.addf", "arith.subf", "arith.mulf", "arith.mulf", "arith.maximumf", "arith.minnumf"]


@dataclass(frozen=True)
class Value:
    name: str
    type: str
    shape: tuple[int, ...] | None = None
    """The sizes at run time, or None for a scalar."""


def tensor_type(dims: Sequence[object]) -> str:
    return f"tensor<{'x'.join([*map(str, dims), 'f64'])}>"


def names(values: Sequence[Value]) -> str:
    return ", ".join(v.name for v in values)


def types(values: Sequence[Value]) -> str:
    return ", ".join(v.type for v in values)


class Program:
    """The function `name`, its arguments and its `wrt`.

    Each statement draws from a stream of its own, so that leaving out those in `skipped` changes
    the others little.
    """

    def __init__(self, seed: int, skipped: Collection[str] = ()) -> None:
        self.name, self.seed, self.skipped = f"random{seed}", seed, skipped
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

        self.scope += [self.argument(None), self.argument(self.random_shape())]
        self.block(self.random.randint(2, 7))
        results = [*self.scope[-2:], self.random.choice(self.scope)]
        self.text = "\n".join(
            [*self.callees, self.function("", self.name, self.parameters, results)]
        )
        floats = [i for i, p in enumerate(self.parameters) if p.type != "index"]
        self.wrt = [i for i in floats if self.random.random() < 0.8] or floats
        self.random.shuffle(self.wrt)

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

    # Values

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
        type_ = self.random_type(shape)
        empty = self.emit(f"tensor.empty({self.dynamic_sizes(type_, shape)}) : {type_}")
        element = (
            self.scalar()
            if self.chance(0.3)
            else self.emit(f"arith.constant {self.random.choice([0.0, 0.5])} : f64")
        )
        return self.emit(
            f"linalg.fill ins({element.name} : f64) outs({empty.name} : {type_}) -> {type_}",
            type_,
            shape,
        )

    def apply(self, op: str, *operands: Value) -> Value:
        return self.emit(
            f"{op} {names(operands)} : {operands[0].type}", operands[0].type, operands[0].shape
        )

    def expression(self, leaves: Sequence[Value]) -> Value:
        """A scalar that depends on every leaf."""
        value = leaves[0]
        for leaf in leaves[1:]:
            value = self.apply(self.random.choice(BINARY), *self.random.sample([value, leaf], 2))
            if self.chance(0.3):
                value = self.apply(self.random.choice(UNARY), value)
        return value

    # Statements, each of which returns the values that it adds to the scope

    def elementwise(self) -> list[Value]:
        first = self.recent(self.scope)
        if self.chance(0.4):
            return [self.apply(self.random.choice(UNARY), first)]
        return [self.apply(self.random.choice(BINARY), first, self.like(first))]

    def access(self, loops: Sequence[int], is_plain: bool) -> tuple[list[str], list[int]]:
        """The results of an indexing map, and the shape of a tensor that it stays within."""
        results, shape = [], []
        for d in self.random.sample(range(len(loops)), self.random.randint(0, min(3, len(loops)))):
            last, other = loops[d] - 1, self.random.randrange(len(loops))
            a, b, c = (
                self.random.randint(1, 3),
                self.random.randint(1, 2),
                self.random.randint(0, 1),
            )
            choices = [
                (f"d{d} * {a + 1} + {c}", last * (a + 1) + c),
                (f"{last + c} - d{d}", last + c),
                (f"{c}", c),
                (f"d{d} floordiv 2", last // 2),
                (f"d{other}", None),
            ]
            if other != d:
                reach = last * a + (loops[other] - 1) * b + c
                choices += [(f"d{d} * {a} + d{other} * {b} + {c}", reach)] * 4
                choices += [
                    (
                        f"d{d} * {loops[other] + 1} + d{other}",
                        last * (loops[other] + 1) + loops[other] - 1,
                    )
                ]
                if loops[other] > 1:
                    choices += [(f"d{d} * {loops[other]} + d{other}", loops[d] * loops[other] - 1)]
            result, reach = (
                (f"d{d}", None)
                if is_plain or 0 in loops or self.chance(0.5)
                else self.random.choice(choices)
            )
            results.append(result)
            shape.append(
                loops[int(result[1:])] if reach is None else reach + self.random.randint(1, 2)
            )
        return results, shape

    def combine(self, running: Value, term: Value, others: list[Value], is_new: bool) -> Value:
        # Stock bufferization loses the unwritten elements of a shared `outs` that is never read.
        last = "last" if is_new else "general"
        kind = self.random.choice(["add"] * 5 + ["max", "min", "sub", "product", last, "general"])
        if kind == "general":
            return self.apply(
                "math.sin", self.expression([running, term, self.random.choice(others)])
            )
        if kind == "product":
            return self.apply("arith.mulf", running, self.apply("math.cos", term))
        ops = {
            "add": "arith.addf",
            "max": "arith.maximumf",
            "min": "arith.minimumf",
            "sub": "arith.subf",
        }
        return (
            term
            if kind == "last"
            else self.apply(ops[kind], *self.random.sample([running, term], 2))
        )

    def structured(self) -> list[Value]:
        loops = [
            *self.tensor().shape,
            *self.random.choices(self.sizes, k=self.random.randint(0, 2)),
        ][:4]
        everything = [f"d{d}" for d in range(len(loops))]
        inputs = [self.access(loops, self.chance(0.4)) for _ in range(self.random.randint(1, 3))]
        outputs = [
            (everything, loops) if self.chance(0.25) else self.access(loops, self.chance(0.8))
            for _ in range(self.random.choice([1, 1, 1, 2]))
        ]
        unsized = [d for d in everything if not any(d in r for r, _ in inputs + outputs)]
        if unsized:
            inputs.append((unsized, [loops[int(d[1:])] for d in unsized]))
        ins = [self.with_shape(shape) for _, shape in inputs]
        are_new = [self.chance(0.6) for _ in outputs]
        outs = [
            self.filled(shape) if is_new else self.with_shape(shape)
            for (_, shape), is_new in zip(outputs, are_new, strict=True)
        ]
        maps = ", ".join(
            f"affine_map<({', '.join(everything)}) -> ({', '.join(r)})>"
            for r, _ in inputs + outputs
        )
        kinds = ", ".join(
            '"parallel"' if all(d in r for r, _ in outputs) else '"reduction"' for d in everything
        )
        results, elements, running = (
            [self.fresh(v) for v in outs],
            [self.fresh() for _ in ins],
            [self.fresh() for _ in outs],
        )
        self.lines += [
            f"{names(results)} = linalg.generic {{indexing_maps = [{maps}],",
            f"iterator_types = [{kinds}]}}",
            f"ins({names(ins)} : {types(ins)}) outs({names(outs)} : {types(outs)}) {{",
            f"^bb0({', '.join(f'{v.name}: f64' for v in elements + running)}):",
        ]
        indices = [self.emit(f"linalg.index {d} : index").name for d in range(len(loops))]
        yielded = [
            self.combine(own, self.term(elements, indices), running, is_new)
            for own, is_new in zip(running, are_new, strict=True)
        ]
        self.lines.append(f"linalg.yield {names(yielded)} : {types(yielded)} }} -> ({types(outs)})")
        return results

    def term(self, elements: list[Value], indices: list[str]) -> Value:
        if self.chance(0.3):
            return self.apply("arith.mulf", *elements[:2]) if len(elements) > 1 else elements[0]
        leaves, table = list(elements), self.tensor()
        if self.chance(0.3):
            leaves.append(self.scalar())
        if self.chance(0.25) and 0 not in table.shape:
            leaves.append(self.gather(table, indices))
        if indices and self.chance(0.2):
            whole = self.emit(f"arith.index_cast {self.random.choice(indices)} : index to i64")
            leaves.append(
                self.apply("math.cos", self.emit(f"arith.sitofp {whole.name} : i64 to f64"))
            )
        value = self.expression(leaves)
        if self.chance(0.1):
            test, result = (
                self.emit(f"arith.cmpf ogt, {value.name}, {self.threshold()} : f64"),
                self.fresh(),
            )
            self.lines.append(f"{result.name} = scf.if {test.name} -> f64 {{")
            self.lines.append(f"scf.yield {self.apply('math.sqrt', value).name} : f64 }} else {{")
            other = (
                self.gather(table, indices)
                if 0 not in table.shape and self.chance(0.5)
                else leaves[0]
            )
            self.lines.append(f"scf.yield {other.name} : f64 }}")
            return result
        return value

    def slice_of(self, whole: Value) -> tuple[str, str, list[int]]:
        """The indices of a slice, its type and its shape."""
        offsets, sizes, strides, dims, shape = [], [], [], [], []
        for n in whole.shape:
            stride = self.random.randint(1, 2)
            size = self.random.randint(1, (n + stride - 1) // stride)
            is_dynamic = self.chance(self.dynamic_share)
            offsets.append(self.position(n - (size - 1) * stride))
            sizes.append(self.index(size) if is_dynamic else str(size))
            strides.append(str(stride))
            if is_dynamic or size > 1 or self.chance(0.5):
                dims.append("?" if is_dynamic else size)
                shape.append(size)
        return (
            " ".join(f"[{', '.join(part)}]" for part in (offsets, sizes, strides)),
            tensor_type(dims),
            shape,
        )

    def part(self) -> list[Value]:
        whole, kind = self.tensor(), self.random.randrange(4)
        if 0 in whole.shape:
            return []
        if kind == 0:
            return [self.gather(whole, [])]
        if kind == 1 or not whole.shape:
            position = ", ".join(map(self.position, whole.shape))
            return [
                self.emit(
                    f"tensor.insert {self.scalar().name} into {whole.name}[{position}]"
                    f" : {whole.type}",
                    whole.type,
                    whole.shape,
                )
            ]
        where, type_, shape = self.slice_of(whole)
        if kind == 2:
            return [
                self.emit(
                    f"tensor.extract_slice {whole.name}{where} : {whole.type} to {type_}",
                    type_,
                    shape,
                )
            ]
        new = self.cast(self.with_shape(shape), type_)
        return [
            self.emit(
                f"tensor.insert_slice {new.name} into {whole.name}{where}"
                f" : {type_} into {whole.type}",
                whole.type,
                whole.shape,
            )
        ]

    def rearrange(self) -> list[Value]:
        old, kind = self.tensor(), self.random.randrange(3)
        if not old.shape:
            return [
                self.emit(
                    f"tensor.from_elements {names([self.scalar(), self.scalar()])} : tensor<2xf64>",
                    "tensor<2xf64>",
                    [2],
                )
            ]
        dims = old.type[7:].split("x")[:-1]
        if kind == 0:
            size = math.prod(old.shape)
            type_ = tensor_type(["?" if "?" in dims else size])
            return [
                self.emit(
                    f"tensor.collapse_shape {old.name} [{list(range(len(dims)))}]"
                    f" : {old.type} into {type_}",
                    type_,
                    [size],
                )
            ]
        if kind == 1:
            shape = [old.shape[0] * 2, *old.shape[1:]]
            type_ = tensor_type(["?" if dims[0] == "?" else shape[0], *dims[1:]])
            parts = [old, self.like(old)]
            return [
                self.emit(
                    f"tensor.concat dim(0) {names(parts)} : ({types(parts)}) -> {type_}",
                    type_,
                    shape,
                )
            ]
        low, high = ([self.random.randint(0, 1) for _ in dims] for _ in range(2))
        shape = [sum(parts) for parts in zip(low, old.shape, high, strict=True)]
        type_ = tensor_type(["?" if dim == "?" else n for dim, n in zip(dims, shape, strict=True)])
        padding = self.scalar() if self.chance(0.5) else self.emit("arith.constant 0.25 : f64")
        indices = ", ".join(f"{self.fresh().name}: index" for _ in dims)
        return [
            self.emit(
                f"tensor.pad {old.name} low{low} high{high}"
                f" {{ ^bb0({indices}): tensor.yield {padding.name} : f64 }}"
                f" : {old.type} to {type_}",
                type_,
                shape,
            )
        ]

    @contextmanager
    def nested(self, *values: Value, induction: str | None = None) -> Iterator[None]:
        outer = self.scope, self.induction
        self.scope, self.induction = (
            [*self.scope, *values],
            [*self.induction, *filter(None, [induction])],
        )
        yield
        self.scope, self.induction = outer

    def body(self, models: Sequence[Value]) -> list[Value]:
        """Some statements, then a value like each model. Half are bounded, so that loops are."""
        self.block(self.random.randint(1, 3))
        values = [self.like(model) for model in models]
        return [self.apply("math.sin", v) if self.chance(0.5) else v for v in values]

    def some_values(self) -> list[Value]:
        return [self.recent(self.scope) for _ in range(self.random.randint(1, 3))]

    def for_loop(self) -> list[Value]:
        inits, step = self.some_values(), self.fresh().name
        carries, results = [self.fresh(v) for v in inits], [self.fresh(v) for v in inits]
        lower, stride = (
            self.index(self.random.randint(0, 1)),
            self.index(self.random.choice([1, 1, 2])),
        )
        upper = self.position(4) if self.chance(0.4) else self.index(self.random.randint(2, 5))
        pairs = ", ".join(f"{c.name} = {i.name}" for c, i in zip(carries, inits, strict=True))
        self.lines.append(
            f"{names(results)} = scf.for {step} = {lower} to {upper} step {stride}"
            f" iter_args({pairs}) -> ({types(inits)}) {{"
        )
        with self.nested(*carries, induction=step):
            self.lines.append(f"scf.yield {names(self.body(inits))} : {types(inits)} }}")
        if self.chance(0.2):
            self.lines.append(f'{{ad.checkpoint = "{self.random.choice(["sqrt", "log"])}"}}')
        return results

    def while_loop(self) -> list[Value]:
        inits, passed = self.some_values(), self.some_values()
        first, second = (Value(self.fresh().name, "index") for _ in range(2))
        before, after, results = ([self.fresh(v) for v in vs] for vs in (inits, passed, passed))
        limit, zero, one = self.position(4), self.index(0), self.index(1)
        pairs = ", ".join(f"{c.name} = {i.name}" for c, i in zip(before, inits, strict=True))
        self.lines.append(
            f"{self.fresh().name}, {names(results)} = scf.while ({first.name} = {zero}, {pairs})"
            f" : (index, {types(inits)}) -> (index, {types(passed)}) {{"
        )
        with self.nested(*before, induction=first.name):
            values = [first, *self.body(passed)]
            more = self.emit(f"arith.cmpi ult, {first.name}, {limit} : index")
            self.lines.append(
                f"scf.condition({more.name}) {names(values)} : {types(values)} }} do {{"
            )
        self.lines.append(f"^bb0({', '.join(f'{v.name}: {v.type}' for v in [second, *after])}):")
        with self.nested(*after, induction=second.name):
            values = [
                self.emit(f"arith.addi {second.name}, {one} : index", "index"),
                *self.body(inits),
            ]
            self.lines.append(f"scf.yield {names(values)} : {types(values)} }}")
        return results

    def branch(self) -> list[Value]:
        results = [self.fresh(v) for v in self.some_values()]
        if self.chance(0.5):
            test = self.emit(f"arith.cmpi eq, {self.position(2)}, {self.index(0)} : index")
        else:
            test = self.emit(f"arith.cmpf ogt, {self.scalar().name}, {self.threshold()} : f64")
        for opening in (f"{names(results)} = scf.if {test.name} -> ({types(results)})", "else"):
            self.lines.append(opening + " {")
            with self.nested():
                self.lines.append(f"scf.yield {names(self.body(results))} : {types(results)} }}")
        return results

    def call(self) -> list[Value]:
        operands = [self.scalar(), self.tensor(), self.recent(self.scope)]
        inputs, name = [self.fresh(v) for v in operands], f"{self.name}_callee{next(self.counter)}"
        outer, known = (self.lines, self.scope, self.induction), len(self.parameters)
        self.lines, self.scope, self.induction = [], list(inputs), []
        self.block(self.random.randint(1, 3))
        returned, added = self.scope[-2:], self.parameters[known:]
        self.callees.append(self.function("private ", name, inputs + added, returned))
        self.lines, self.scope, self.induction = outer
        results, op = (
            [self.fresh(v) for v in returned],
            self.random.choice(["func.call", "ad.checkpoint"]),
        )
        self.lines.append(
            f"{names(results)} = {op} @{name}({names(operands + added)})"
            f" : ({types(operands + added)}) -> ({types(results)})"
        )
        return results

    def block(self, count: int) -> None:
        kinds: list[Callable[[], list[Value]]] = [
            self.elementwise,
            self.rearrange,
            self.part,
            self.part,
        ]
        kinds += [self.structured] * 3
        if len(self.path) < 3:
            kinds += [
                self.for_loop,
                self.random.choice([self.while_loop, self.branch, self.branch, self.call]),
            ]
        outer, salt = self.random, self.random.randrange(1000)
        for number in range(count):
            self.path.append(salt * 10 + number)
            label = ".".join(map(str, self.path))
            if label not in self.skipped:
                self.statements.append(label)
                self.random = random.Random(f"{self.seed} {label}")
                self.scope = self.scope + self.random.choice(kinds)()
            self.path.pop()
        self.random = outer
