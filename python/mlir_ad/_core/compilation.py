"""Turns a function into machine code."""

import importlib.util
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any

from mlir_ad import _native
from mlir_ad._core.array import Array, WeakArray
from mlir_ad._core.options import Options
from mlir_ad._ir.function import Function, Module, link
from mlir_ad._ir.sizes import is_dynamic, new_size
from mlir_ad._ir.types import ELEMENT_TYPES, INT64, ArrayType

DTYPES = {name: dtype for dtype, name in ELEMENT_TYPES.items()} | {"index": INT64}
_DIGEST = re.compile(r"_[0-9a-f]{24}")

# Importing that package would load the library, which most programs never need.
_OPENBLAS = importlib.util.find_spec("scipy_openblas32")
if _OPENBLAS is None or _OPENBLAS.origin is None:
    raise ImportError("mlir_ad needs the package scipy-openblas32")
_native.use_scipy_openblas(
    os.fsencode(os.path.join(os.path.dirname(_OPENBLAS.origin), "lib/libscipy_openblas.so"))
)


def source_of(module: Module, options: Options, profile: bool = False) -> _native.Source:
    return _native.Source(
        module.text,
        module.libraries,
        module.entry,
        ties=getattr(_native.TieRule, options.ties),
        strong_zero=options.strong_zero,
        optimize=options.optimize,
        check_nans=options.debug_nans,
        profile=profile,
        cpu=options.cpu,
    )


def compile_module(module: Module, options: Options, profile: bool = False) -> _native.Compiled:
    try:
        return source_of(module, options, profile).compile()
    except _native.CompileError as error:
        raise _native.CompileError(_DIGEST.sub("", str(error))) from None


def parse_type(element: str, shape: Sequence[int] | None) -> ArrayType:
    return ArrayType(tuple(new_size() if n < 0 else n for n in shape or ()), DTYPES[element])


def _describe(types: Iterable[ArrayType]) -> list[Any]:
    return [
        (t.dtype, [-1 if is_dynamic(s) else s for s in t.shape], WeakArray if t.weak else Array)
        for t in types
    ]


def make_program(
    module: Module,
    compiled: _native.Compiled,
    arguments: Iterable[ArrayType],
    results: Iterable[ArrayType],
) -> _native.NativeFunction:
    callbacks = [
        (function.run, _describe(function.argument_types), _describe(function.result_types))
        for function in module.host_functions
    ]
    return _native.NativeFunction(compiled, _describe(arguments), _describe(results), callbacks)


def compile_function(function: Function, options: Options) -> _native.NativeFunction:
    module = link(function)
    compiled = compile_module(module, options)
    return make_program(module, compiled, function.argument_types, function.result_types)
