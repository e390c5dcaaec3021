"""Builds the text of one function.

MLIR parses a line in less time than Python needs to make the same op through bindings, and text
can be hashed and pickled as it is.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mlir_ad._ir.function import Definition, Function
from mlir_ad._ir.sizes import (
    Atom,
    DynamicSize,
    Size,
    Symbol,
    is_dynamic,
    is_static,
    new_size,
    same_shape,
    same_size,
)
from mlir_ad._ir.types import ArrayType, format_dense, quote

UNKNOWN_LOCATION = "loc(unknown)"


class Value:
    """A tensor in the function that is being built."""

    __slots__ = ("name", "type")
    #: The contents of a constant of rank 0, which ops can take in without a tensor.
    literal: np.ndarray | None = None

    def __init__(self, name: str, type: ArrayType) -> None:
        self.name = name
        self.type = type


class Literal(Value):
    """A constant of rank 0. It becomes an op only where its name is asked for."""

    __slots__ = ("_builder", "literal")

    def __init__(self, builder: Builder, literal: np.ndarray, type: ArrayType) -> None:
        self._builder = builder
        self.literal = literal
        self.type = type

    @property
    def name(self) -> str:  # type: ignore[override]
        assert self.literal is not None
        return self._builder.constant(self.literal, self.type).name


def names(values: Sequence[Value]) -> str:
    return ", ".join(value.name for value in values)


def types(values: Sequence[Value]) -> str:
    return ", ".join(value.type.mlir for value in values)


class Builder:
    def __init__(self, location: str = UNKNOWN_LOCATION) -> None:
        #: Given to each new op.
        self.location = location
        self._function_location = location
        self._lines: list[str] = []
        self._numbers = itertools.count()
        self._argument_types: list[ArrayType] = []
        self._free_sizes: dict[Symbol, str] = {}
        self._defined_sizes: dict[Symbol, str] = {}
        self._size_sources: dict[Symbol, tuple[Value, int]] = {}
        self._argument_size_sources: dict[Symbol, tuple[Value, int]] = {}
        self._references: dict[str, Definition] = {}

    def add_argument(self, type: ArrayType) -> Value:
        value = Value(f"%a{len(self._argument_types)}", type)
        self._argument_types.append(type)
        _note_sizes(self._argument_size_sources, value)
        return value

    def define_size(self, size: Size, name: str) -> None:
        self._defined_sizes[size.symbol] = name

    def finish(self, label: str, results: Sequence[Value]) -> Function:
        result_names = tuple(value.name for value in results)
        return Function(
            label,
            tuple(self._argument_types),
            tuple(DynamicSize((((symbol,), 1),)) for symbol in self._free_sizes),
            tuple(value.type for value in results),
            "\n".join(self._lines),
            result_names,
            self._function_location,
            tuple(self._references.values()),
        )

    def fresh_name(self) -> str:
        return f"%v{next(self._numbers)}"

    def statement(self, text: str) -> None:
        self._lines.append(f"{text} {self.location}")

    def define(self, text: str) -> str:
        """Adds an op with one result, and returns that result's name."""
        name = f"%v{next(self._numbers)}"
        self._lines.append(f"{name} = {text} {self.location}")
        return name

    def op(self, text: str, type: ArrayType) -> Value:
        return Value(self.define(text), type)

    def multi_op(self, text: str, result_types: Sequence[ArrayType]) -> list[Value]:
        results = [self.adopt(self.fresh_name(), type) for type in result_types]
        self.statement(f"{names(results)} = {text}" if results else text)
        return results

    def adopt(self, name: str, type: ArrayType) -> Value:
        """A result, which from now on tells the sizes that nothing before it did."""
        value = Value(name, type)
        _note_sizes(self._size_sources, value)
        return value

    @contextlib.contextmanager
    def region(self) -> Iterator[list[str]]:
        """Collects the lines that are added meanwhile, for the body of another op."""
        outer = self._lines, self._size_sources
        self._lines, self._size_sources = [], dict(self._size_sources)
        try:
            yield self._lines
        finally:
            self._lines, self._size_sources = outer

    def refer(self, definition: Definition) -> str:
        self._references[definition.name] = definition
        return f"@{definition.name}"

    def constant(self, array: np.ndarray, type: ArrayType) -> Value:
        return self.op(f"arith.constant {format_dense(array)} : {type.mlir}", type)

    def index(self, size: Size) -> str:
        """The name of an `index` value that holds `size`."""
        if not is_dynamic(size):
            return self.define(f"arith.constant {size} : index")
        total = None
        for atoms, factor in size.terms:
            factors = [*map(self._atom, atoms)]
            if factor != 1 or not atoms:
                factors.append(self.index(factor))
            product = factors[0]
            for name in factors[1:]:
                product = self.define(f"arith.muli {product}, {name} : index")
            total = self.define(f"arith.addi {total}, {product} : index") if total else product
        assert total
        return total

    def mixed(self, sizes: Sequence[Size | str]) -> str:
        """A list of sizes as slices and reshapes take it: numbers, and names for the rest."""
        return f"[{', '.join(self.index(s) if is_dynamic(s) else str(s) for s in sizes)}]"

    def _atom(self, atom: Atom) -> str:
        if not isinstance(atom, Symbol):
            operand = self.index(DynamicSize(atom.terms))
            positive = self.define(f"arith.maxsi {operand}, {self.index(0)} : index")
            return self.define(f"arith.divui {positive}, {self.index(atom.divisor)} : index")
        if atom in self._defined_sizes:
            return self._defined_sizes[atom]
        if source := self._argument_size_sources.get(atom) or self._size_sources.get(atom):
            return self.dim(*source)
        return self._free_sizes.setdefault(atom, f"%n{len(self._free_sizes)}")

    def dim(self, value: Value, axis: int) -> str:
        return self.define(f"tensor.dim {value.name}, {self.index(axis)} : {value.type.mlir}")

    def empty(self, type: ArrayType) -> Value:
        sizes = ", ".join([self.index(size) for size in type.shape if is_dynamic(size)])
        return self.op(f"tensor.empty({sizes}) : {type.mlir}", type)

    def require_equal(self, a: str, b: str, message: str) -> None:
        equal = self.define(f"arith.cmpi eq, {a}, {b} : index")
        self.statement(f"cf.assert {equal}, {quote(message)}")

    def cast(self, value: Value, type: ArrayType) -> Value:
        """The value as `type`, with a check of the sizes that may differ."""
        if not same_shape(value.type.shape, type.shape):
            for axis, (size, wanted) in enumerate(zip(value.type.shape, type.shape, strict=True)):
                if not same_size(size, wanted):
                    message = f"axis {axis} of an array does not have the size {wanted}"
                    self.require_equal(self.dim(value, axis), self.index(wanted), message)
        return self.retype(value, type)

    def retype(self, value: Value, type: ArrayType) -> Value:
        """The value as `type`, whose sizes it is known to have."""
        if value.literal is not None:
            return Literal(self, value.literal.view(type.dtype), type)
        if value.type.mlir == type.mlir:
            return Value(value.name, type)
        return self.op(f"tensor.cast {value.name} : {value.type.mlir} to {type.mlir}", type)

    def operands_for(self, function: Function, arguments: Sequence[Value]) -> list[str]:
        """The names to pass to `function`, its free sizes included."""
        pairs = zip(arguments, function.argument_types, strict=True)
        passed = [self.cast(value, type).name for value, type in pairs]
        return passed + [self.index(size) for size in function.free_sizes]

    def inline(self, function: Function, arguments: Sequence[Value]) -> list[Value]:
        """A call that the compiler replaces by the body of `function`, before any pass runs."""
        passed = ", ".join(self.operands_for(function, arguments))
        call = f"func.call {self.refer(function)}({passed}) {{traced.inline}} : {function.type}"
        return self.multi_op(call, result_types_of_call(function))


def _note_sizes(sources: dict[Symbol, tuple[Value, int]], value: Value) -> None:
    for axis, size in enumerate(value.type.shape):
        if is_dynamic(size) and size.symbol:
            sources.setdefault(size.symbol, (value, axis))


def result_types_of_call(function: Function) -> Sequence[ArrayType]:
    """A size that only the function's run decides gets a new symbol at each call."""
    if all(is_static(type.shape) for type in function.result_types):
        return function.result_types
    given = (function.free_sizes, *(type.shape for type in function.argument_types))
    known = {symbol for shape in given for size in shape for symbol in _symbols(size)}
    renamed: dict[Any, Size] = {}

    def visible(size: Size) -> Size:
        if all(symbol in known or symbol.name != "?" for symbol in _symbols(size)):
            return size
        return renamed.setdefault(size.terms, new_size())

    return [type.with_shape(map(visible, type.shape)) for type in function.result_types]


def _symbols(size: Size) -> Iterator[Symbol]:
    for atoms, _ in size.terms if is_dynamic(size) else ():
        for atom in atoms:
            yield from (atom,) if isinstance(atom, Symbol) else _symbols(DynamicSize(atom.terms))
