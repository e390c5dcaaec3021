"""The pickled form of a `jit` function: versioned IR for each of its traces, in plain containers.

Every later release must read each version. `test/python/samples` holds a pickle of each.
"""

import pickle
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from mlir_ad import _native
from mlir_ad._core import options, trees
from mlir_ad._core.array import WeakArray, snapshot, wrap
from mlir_ad._core.compilation import source_of
from mlir_ad._ir.function import HostFunction, Module
from mlir_ad._ir.sizes import is_dynamic, new_size
from mlir_ad._ir.types import ArrayType
from mlir_ad._transforms import stored_code
from mlir_ad._transforms.dynamic_axes import size_named
from mlir_ad._transforms.lowered import Traced

VERSION = 2

#: The options that decide a function's values, and so travel with it.
NUMERIC_OPTIONS = ("ties", "strong_zero")


class StoredFunction(stored_code.StoredCode):
    """The Python function of a `jit` function, which is needed only to trace it again."""

    def __init__(self, name: str, takes_out: bool, pickled: stored_code.Pickled | None) -> None:
        super().__init__(name, pickled)
        self.takes_out = takes_out


def upgrade(version: int, state: dict[str, Any]) -> dict[str, Any]:
    """The state in the current format."""
    if version > VERSION:
        raise pickle.UnpicklingError(
            f"this function was pickled in format {version} by a later release of mlir-ad, and "
            f"release {_native.version} reads formats up to {VERSION}"
        )
    if version == 1:
        # It recorded neither the version of Python nor any option.
        state["function"] = state["function"] and (None, state["function"])
        state["numerics"] = {}
        for trace in state["traces"]:
            trace["host_functions"] = [
                (name, (None, run), *types) for name, run, *types in trace["host_functions"]
            ]
    return state


def dump_function(fun: Callable[..., Any], is_needed: bool) -> stored_code.Pickled | None:
    if isinstance(fun, StoredFunction):
        return fun.pickled
    try:
        return stored_code.dump(fun)
    except (pickle.PicklingError, TypeError):
        if is_needed:
            raise
        return None


def _dump_types(types: Sequence[ArrayType]) -> list[Any]:
    def dump_size(size: Any) -> int | str | None:
        if not is_dynamic(size):
            return size
        return size.symbol.name if size.symbol and size.symbol.name != "?" else None

    return [([*map(dump_size, type.shape)], type.dtype.name, type.weak) for type in types]


def _load_types(stored: Sequence[Any]) -> tuple[ArrayType, ...]:
    def load_size(size: int | str | None) -> Any:
        return size_named(size) if isinstance(size, str) else new_size() if size is None else size

    return tuple(
        ArrayType(tuple(map(load_size, shape)), np.dtype(name), weak)
        for shape, name, weak in stored
    )


def _dump_structure(structure: trees.TreeDef) -> Any:
    return trees.unflatten(structure, range(structure.num_leaves))


def dump_trace(key: Any, traced: Traced) -> dict[str, Any]:
    structure, keywords, static, given = key
    module = traced.module
    return {
        "call": (_dump_structure(structure), keywords, static, len(given)),
        "entry": module.entry,
        "bytecode": source_of(module, options.current()).write_bytecode(),
        "host_functions": [
            (
                f.name,
                stored_code.dump(f.run),
                _dump_types(f.argument_types),
                _dump_types(f.result_types),
            )
            for f in module.host_functions
        ],
        "argument_types": _dump_types(traced.argument_types),
        "result_types": _dump_types(traced.result_types),
        "constants": [(np.asarray(x), type(x) is WeakArray) for x in traced.captures],
        "result": _dump_structure(traced.structure),
    }


def load_trace(stored: dict[str, Any], profiles: bool) -> tuple[Hashable, Traced]:
    arguments, keywords, static, count = stored["call"]
    hosted = [
        HostFunction(
            name,
            stored_code.StoredCode("a callback", run),
            _load_types(inputs),
            _load_types(outputs),
        )
        for name, run, inputs, outputs in stored["host_functions"]
    ]
    traced = Traced(
        Module(stored["entry"], stored["bytecode"], [], hosted),
        _load_types(stored["argument_types"]),
        _load_types(stored["result_types"]),
        [snapshot(wrap(*constant)) for constant in stored["constants"]],
        trees.flatten(stored["result"])[1],
        profiles,
    )
    return (trees.flatten(arguments)[1], keywords, static, traced.argument_types[:count]), traced
