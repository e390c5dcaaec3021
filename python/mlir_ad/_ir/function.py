"""Finished functions, and the modules that hold them."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from mlir_ad._ir.sizes import DynamicSize
from mlir_ad._ir.types import ArrayType, quote


def digest(*parts: str) -> str:
    return hashlib.blake2b("\0".join(parts).encode(), digest_size=12).hexdigest()


@dataclass(frozen=True)
class HostFunction:
    """A Python function that compiled code calls. It is pure, unless it has no results.

    Equal names promise equal behaviour.
    """

    name: str
    run: Callable[[list[Any]], list[Any]] = field(compare=False)
    argument_types: tuple[ArrayType, ...] = field(compare=False)
    result_types: tuple[ArrayType, ...] = field(compare=False)

    def declaration(self, number: int) -> str:
        return (
            f"func.func private @{self.name}{signature(self.argument_types, self.result_types)} "
            f"attributes {{ad.host = {number} : i64{', ad.pure' if self.result_types else ''}}}"
        )


@dataclass(frozen=True, eq=False)
class Library:
    """A module that the user loaded, with `name` after each of its symbols."""

    name: str
    bytecode: bytes
    #: Those that it calls. Only a module that was made of traced code has any.
    references: tuple[HostFunction, ...] = ()


@dataclass(frozen=True, eq=False)
class Function:
    """An immutable MLIR function, named after its contents.

    Its arguments are `%a0`, `%a1`, ... and then one index `%n0`, `%n1`, ... for each of
    `free_sizes`. Every other value's name starts with `%v`.
    """

    label: str
    argument_types: tuple[ArrayType, ...]
    free_sizes: tuple[DynamicSize, ...]
    result_types: tuple[ArrayType, ...]
    body: str
    results: tuple[str, ...]
    location: str
    #: The symbols that the body names.
    references: tuple[Definition, ...]
    #: Attributes that ask the compiler to change the function; see `Marks.h`.
    marks: tuple[str, ...] = ()

    @functools.cached_property
    def name(self) -> str:
        types = repr([(t.mlir, t.dtype, t.weak) for t in self.argument_types + self.result_types])
        label = re.sub(r"\W+", "_", self.label, flags=re.ASCII).strip("_0123456789") or "f"
        return f"{label}_{digest(types, self.body, *self.results, *self.marks)}"

    @property
    def type(self) -> str:
        return signature(self.argument_types, self.result_types, len(self.free_sizes))

    def definition(self, is_public: bool, labels: Sequence[str] = ()) -> str:
        """`labels` name the first arguments, in their locations."""
        arguments = [f"%a{i}: {t.mlir}" for i, t in enumerate(self.argument_types)]
        arguments += [f"%n{i}: index" for i in range(len(self.free_sizes))]
        places = [f"loc({quote(label)})" for label in labels] + [self.location] * len(arguments)
        types = ", ".join(t.mlir for t in self.result_types)
        returned = f"{', '.join(self.results)} : {types}" if types else ""
        marks = f" attributes {{{', '.join(self.marks)}}}" if self.marks else ""
        return (
            f"func.func {'' if is_public else 'private '}@{self.name}"
            f"({', '.join(map('{} {}'.format, arguments, places))}) -> ({types}){marks} {{\n"
            f"{self.body}\nreturn {returned} {self.location}\n}} {self.location}"
        )

    def keep_results(self, positions: Sequence[int]) -> Function:
        results = tuple(self.results[i] for i in positions)
        types = tuple(self.result_types[i] for i in positions)
        return dataclasses.replace(self, results=results, result_types=types)

    @functools.cached_property
    def has_effects(self) -> bool:
        return any(map(_has_effects, self.references))

    def without_effects(self) -> Function:
        """The function for a second run, which must not print again."""
        return self._marked("traced.silent") if self.has_effects else self

    def without_dead_code(self) -> Function:
        """The passes check every op on a linear value, whether or not a result needs it."""
        return self._marked("traced.pruned")

    def _marked(self, mark: str) -> Function:
        return dataclasses.replace(self, marks=tuple(sorted({*self.marks, mark})))

    def __hash__(self) -> int:
        return hash(self.name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Function) and self._identity == other._identity

    @functools.cached_property
    def _identity(self) -> tuple[Any, ...]:
        # The text spells every dynamic size `?`, but callers also depend on which one it is.
        shapes = (self.free_sizes, *(t.shape for t in self.argument_types + self.result_types))
        return self.name, [[getattr(size, "terms", size) for size in shape] for shape in shapes]


Definition = Function | HostFunction | Library


def _has_effects(definition: Definition) -> bool:
    if isinstance(definition, Library):
        return any(map(_has_effects, definition.references))
    if isinstance(definition, HostFunction):
        return not definition.result_types
    return definition.has_effects


def signature(
    arguments: Iterable[ArrayType], results: Iterable[ArrayType], indices: int = 0
) -> str:
    inputs = ", ".join([t.mlir for t in arguments] + ["index"] * indices)
    return f"({inputs}) -> ({', '.join(t.mlir for t in results)})"


@dataclass(frozen=True)
class Module:
    """A function and everything that it reaches."""

    entry: str
    #: Text or bytecode.
    text: str | bytes
    libraries: list[bytes]
    host_functions: list[HostFunction]


def link(entry: Function, is_library: bool = False) -> Module:
    """A library keeps its symbols' names, which no other module has."""
    if entry.free_sizes:
        raise ValueError(f"the dynamic size {entry.free_sizes[0]} is used outside its own function")
    found: dict[str, Definition] = {}
    pending: list[Definition] = [entry]
    while pending:
        definition = pending.pop()
        if definition.name not in found:
            found[definition.name] = definition
            if not isinstance(definition, HostFunction):
                pending += definition.references
    hosted = [d for d in found.values() if isinstance(d, HostFunction)]
    text = [d.definition(d is entry) for d in found.values() if isinstance(d, Function)]
    text += [function.declaration(number) for number, function in enumerate(hosted)]
    libraries = [d.bytecode for d in found.values() if isinstance(d, Library)]
    module = Module(entry.name, "\n".join(text), libraries, hosted)
    return _number_symbols(module, found.values()) if hosted and not is_library else module


def _number_symbols(module: Module, definitions: Collection[Definition]) -> Module:
    """Replaces the digests in names by serial numbers, so that the object cache knows the text.

    The digest of a callback, and so of each caller, holds an address, which differs between runs.
    """
    fixed = {host.name for d in definitions if isinstance(d, Library) for host in d.references}
    names = {
        d.name: f"{d.name.rpartition('_')[0]}_{number:024x}"
        for number, d in enumerate(definitions)
        if not isinstance(d, Library) and d.name not in fixed
    }
    return Module(
        names[module.entry],
        re.sub(r"(?<=@)\w+", lambda name: names.get(name[0], name[0]), str(module.text)),
        module.libraries,
        [dataclasses.replace(f, name=names.get(f.name, f.name)) for f in module.host_functions],
    )
