"""Runs a large primitive once, and its derivative later, with the tape as arrays in between."""

import functools
from collections.abc import Sequence
from typing import Any

from mlir_ad import _native
from mlir_ad._core import options
from mlir_ad._core.array import type_of
from mlir_ad._core.compilation import compile_module, make_program, parse_type
from mlir_ad._core.dispatch import Primitive
from mlir_ad._ir.builder import UNKNOWN_LOCATION
from mlir_ad._ir.function import link
from mlir_ad._ir.types import ArrayType
from mlir_ad._primitives import requests


class TapedProgram:
    def __init__(self, tape: requests.TapeType, settings: options.Options) -> None:
        self._tape, self._settings = tape, settings
        self._sweeps: dict[str, _native.NativeFunction] = {}
        function = tape.function
        module = link(
            requests.outline(requests.linearize(tape), function.argument_types, UNKNOWN_LOCATION)
        )
        compiled = compile_module(module, settings)
        residuals = compiled.function.results[len(function.results) :]
        self._residual_types = [parse_type(*description) for description in residuals]
        results = [*function.result_types, *self._residual_types]
        self._primal = make_program(module, compiled, function.argument_types, results)

    def run(self, operands: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """The results and the residuals."""
        values = self._primal(*operands)
        count = len(self._tape.function.results)
        return values[:count], values[count:]

    def sweep(self, mode: str, residuals: Sequence[Any], seeds: Sequence[Any]) -> list[Any]:
        if mode not in self._sweeps:
            seed_types = [*map(type_of, seeds)]
            types: list[Any] = [self._tape, *seed_types]
            function = requests.outline(requests.sweep(mode), types, UNKNOWN_LOCATION)
            module = link(function)
            compiled = compile_module(module, self._settings)
            arguments = [*self._residual_types, *seed_types]
            self._sweeps[mode] = make_program(module, compiled, arguments, function.result_types)
        return self._sweeps[mode](*residuals, *seeds)


@functools.lru_cache(maxsize=128)
def taped_program(
    primitive: Primitive, wrt: requests.Positions, settings: options.Options, *types: ArrayType
) -> TapedProgram:
    function = requests.outline(primitive, types, UNKNOWN_LOCATION)
    return TapedProgram(requests.TapeType(function, wrt), settings)
