"""Modules of MLIR, whose functions are called and traced like any other."""

import functools
import hashlib
import operator
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mlir_ad import _native
from mlir_ad._core import options
from mlir_ad._core.array import Tracer, to_operand, type_of
from mlir_ad._core.compilation import DTYPES, compile_function, parse_type, source_of
from mlir_ad._core.dispatch import Primitive, bind, innermost_trace
from mlir_ad._core.dtypes import promote
from mlir_ad._ir import scalar
from mlir_ad._ir.builder import UNKNOWN_LOCATION, Builder, Value
from mlir_ad._ir.function import Function, Library, digest, link
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.sizes import Shape, is_dynamic, new_size, shapes_may_agree
from mlir_ad._ir.structured import from_scalar
from mlir_ad._ir.types import ArrayType, quote
from mlir_ad._primitives import requests
from mlir_ad._primitives.elementwise import ShapeError, convert

_Description = tuple[str, Sequence[int] | None]


def _spell(element: str, shape: Sequence[int] | None) -> str:
    if shape is None:
        return element
    return f"tensor<{''.join('?x' if n < 0 else f'{n}x' for n in shape)}{element}>"


def _require_sizes(b: Builder, value: Value, shape: Sequence[int]) -> Value:
    pairs = zip(shape, value.type.shape, strict=True)
    return b.cast(value, value.type.with_shape(own if n < 0 else n for n, own in pairs))


def _to_declared(b: Builder, value: Value, description: _Description) -> str:
    """Traced code has tensors of sized types only. A function may also take scalars and indices."""
    element, shape = description
    if shape is None:
        number = scalar.extract(b, value)
        return (number.to_index() if element == "index" else number).name
    value = b.retype(_require_sizes(b, value, shape), parse_type(*description))
    if element != "index":
        return value.name
    return b.define(f"arith.index_cast {value.name} : {value.type.mlir} to {_spell(*description)}")


def _from_declared(b: Builder, name: str, description: _Description) -> Value:
    element, shape = description
    type = parse_type(*description)
    if shape is None:
        return from_scalar(b, Scalar(b, name, type.dtype, element))
    if element == "index":
        return b.multi_op(
            f"arith.index_cast {name} : {_spell(*description)} to {type.mlir}", [type]
        )[0]
    return b.adopt(name, type)


class LoadedFunction:
    """A function of a `Module`. It returns one array, or a tuple of several."""

    def __init__(
        self, module: "Module | None", library: Library, description: _native.FunctionDescription
    ) -> None:
        self._module, self._library = module, library
        self._arguments, self._results = description.arguments, description.results
        self.__name__ = description.name
        self._programs: dict[options.Options, _native.NativeFunction] = {}
        self._shapes: dict[tuple[ArrayType, ...], Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, (self._module, self.__name__)

    def __repr__(self) -> str:
        return f"<function @{self.__name__}: {self._type}>"

    @property
    def _type(self) -> str:
        inputs, outputs = (
            ", ".join(_spell(*d) for d in ds) for ds in (self._arguments, self._results)
        )
        return f"({inputs}) -> ({outputs})"

    @functools.cached_property
    def _argument_types(self) -> list[ArrayType]:
        for description in (*self._arguments, *self._results):
            if description[0] not in DTYPES:
                raise TypeError(
                    f"@{self.__name__} cannot be called from Python, which has no array for "
                    f"{_spell(*description)}. Use scalars or ranked tensors of the usual types."
                )
        return [parse_type(*description) for description in self._arguments]

    def __call__(self, *args: Any) -> Any:
        if len(args) != len(self._argument_types):
            raise TypeError(
                f"@{self.__name__} takes {len(self._argument_types)} arguments, but got {len(args)}"
            )
        operands = [self._check(position, to_operand(x)) for position, x in enumerate(args)]
        if innermost_trace(operands):
            shapes = self._result_shapes(tuple(map(type_of, operands)))
            results = bind(Primitive(self.__name__, self._emit, (shapes,), (), False), *operands)
        else:
            settings = options.current()
            if settings not in self._programs:
                self._programs[settings] = compile_function(
                    self._wrap(self._argument_types), settings
                )
            results = self._programs[settings](*operands)
        return results[0] if len(results) == 1 else tuple(results)

    def _check(self, position: int, x: Any) -> Any:
        given, wanted = type_of(x), self._argument_types[position]
        problem = f"argument {position} of @{self.__name__} must be {wanted}, but is {given}"
        if not shapes_may_agree(given.shape, wanted.shape):
            raise ShapeError(problem)
        if given.dtype == wanted.dtype:
            return x
        if given.weak and wanted.dtype.kind == "i" and not isinstance(x, Tracer):
            limits = np.iinfo(wanted.dtype)
            if given.dtype.kind == "i" and ((x < limits.min) | (x > limits.max)).any():
                raise TypeError(f"{problem}, with a value out of that range")
        is_signless = (
            given.dtype.kind + wanted.dtype.kind == "ui"
            and given.dtype.itemsize == wanted.dtype.itemsize
        )
        if is_signless or (given.weak and promote([given, wanted])[0] == wanted.dtype):
            return convert(x, wanted.dtype)
        raise TypeError(f"{problem}; convert it with `astype`")

    def _wrap(self, types: Sequence[ArrayType]) -> Function:
        return requests.outline(
            Primitive(self.__name__, self._emit, (None,)), types, UNKNOWN_LOCATION
        )

    def _result_shapes(self, types: tuple[ArrayType, ...]) -> Any:
        """Traced code can do more with a static shape, so this finds those that `types` settle."""
        if all(-1 not in (shape or ()) for _, shape in self._results):
            return None
        if types not in self._shapes:
            opened = [
                t.with_shape(new_size() if is_dynamic(n) else n for n in t.shape) for t in types
            ]
            source = source_of(link(self._wrap(opened)), options.current())
            self._shapes[types] = tuple(map(tuple, source.infer_result_shapes()))
        return self._shapes[types]

    def _emit(self, b: Builder, operands: Sequence[Value], _: Shape, shapes: Any) -> list[Value]:
        passed = [_to_declared(b, *pair) for pair in zip(operands, self._arguments, strict=True)]
        names = [b.fresh_name() for _ in self._results]
        b.refer(self._library)
        callee = quote(self.__name__ + self._library.name)
        call = f"func.call @{callee}({', '.join(passed)}) : {self._type}"
        b.statement(f"{', '.join(names)} = {call}" if names else call)
        results = [_from_declared(b, *pair) for pair in zip(names, self._results, strict=True)]
        if shapes is None:
            return results
        return [_require_sizes(b, *pair) for pair in zip(results, shapes, strict=True)]


class Module:
    """What `load` and `parse` return. Its functions are attributes, or items for other names."""

    __module__ = "mlir_ad"

    def __init__(self, contents: bytes, file_name: str) -> None:
        suffix = f"_{digest(hashlib.blake2b(contents).hexdigest(), ascii(file_name))}"
        bytecode, functions = _native.load_library(contents, os.fsencode(file_name), suffix)
        library = Library(suffix, bytecode)
        self._functions = {f.name: LoadedFunction(self, library, f) for f in functions}
        self._source = contents, file_name

    def __reduce__(self) -> tuple[Any, ...]:
        return Module, self._source

    def __getitem__(self, name: str) -> LoadedFunction:
        return self._functions[name]

    def __getattr__(self, name: str) -> LoadedFunction:
        functions = vars(self).get("_functions", {})
        if name not in functions:
            raise AttributeError(
                f"the module defines no @{name}; it has {', '.join(functions) or 'none'}"
            )
        return functions[name]

    def __dir__(self) -> list[str]:
        return list(self._functions)


def parse(text: str) -> Module:
    """Parses and verifies a module. A fault in it raises `CompileError`, with line and column."""
    if not isinstance(text, str):
        raise TypeError(f"parse takes MLIR as a str, but got {type(text).__name__}; see `load`")
    return Module(text.encode(), "<string>")


def load(path: str | os.PathLike[str]) -> Module:
    """Reads a module from a file of UTF-8 text or of MLIR bytecode."""
    return Module(Path(path).read_bytes(), os.fspath(path))
