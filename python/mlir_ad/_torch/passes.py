"""The forward and the backward pass of a program, as compiled functions of NumPy's arrays."""

import concurrent.futures
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy

from mlir_ad._core import options
from mlir_ad._core.array import type_of
from mlir_ad._core.compilation import compile_module, make_program
from mlir_ad._core.dispatch import bind
from mlir_ad._core.staging import stage
from mlir_ad._ir.function import link
from mlir_ad._ir.sizes import new_size
from mlir_ad._ir.types import BOOL, INT64, ArrayType
from mlir_ad._primitives import requests
from mlir_ad._primitives.control import call_primitive
from mlir_ad._torch.formulas import trace_shape
from mlir_ad._torch.program import Program, Stored, live_steps
from mlir_ad._torch.residuals import choose_residuals
from mlir_ad._torch.storage_order import Order, from_storage, storage_of, transpose
from mlir_ad._torch.translator import ResidualKey, Translator, unavailable

#: PyTorch multiplies plainly, so 0 times infinity is NaN, and it shares a tie of `amax` equally.
_NUMERICS: dict[str, Any] = {"strong_zero": False, "ties": "split"}


class _Function:
    """Traces at once, and compiles on another thread."""

    def __init__(self, fun: Callable[..., Any], types: Sequence[ArrayType]) -> None:
        (function, self._captures), _ = stage("torch.compile", fun, types, embeds=True)
        module, settings = link(function), options.current()._replace(**_NUMERICS)

        def compile() -> Any:
            compiled = compile_module(module, settings)
            return make_program(module, compiled, function.argument_types, function.result_types)

        pool = concurrent.futures.ThreadPoolExecutor(1)
        self._compilation = pool.submit(compile)
        pool.shutdown(wait=False)

    def wait(self) -> Any:
        return self._compilation.result()

    def __call__(self, *arrays: Any) -> list[Any]:
        return list(self.wait()(*arrays, *self._captures))


class _Backward(NamedTuple):
    function: _Function
    #: The positions of the operands that it returns a gradient for.
    operands: list[int]


class Passes:
    """Each pass takes the symbols first. All arrays have their axes in the order of storage."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._sizes = {symbol: new_size(str(symbol)) for symbol in program.sizes}
        self._integers = [symbol for symbol in program.symbols if symbol not in self._sizes]
        # An array without elements tells the sizes, by its shape.
        self._symbol_types = [ArrayType((size, 0), BOOL) for size in self._sizes.values()]
        self._symbol_types += [ArrayType((), INT64, weak=True)] * len(self._integers)
        self._residuals = choose_residuals(program.steps, [x.variable for x in program.results])
        #: The positions of the operands that the backward pass reads.
        self.saved_operands = [
            i for i, x in enumerate(program.operands) if x.variable in self._residuals.saved
        ]
        self._saved: dict[ResidualKey, tuple[ArrayType, Order]] = {}
        self._backward: dict[tuple[int, ...], _Backward] = {}
        types = [*self._symbol_types, *map(self._type, program.operands)]
        self.forward = _Function(self._trace_forward, types)
        # The likely backward pass compiles meanwhile: that of the losses, or else of all results.
        active = [i for i, x in enumerate(program.results) if x.variable.is_active]
        if likely := [i for i in active if not program.results[i].order] or active:
            self.backward(tuple(likely)).function.wait()
        self.forward.wait()

    def symbol_arrays(self, values: Mapping[sympy.Symbol, int]) -> list[Any]:
        sizes = [np.empty((values[symbol], 0), BOOL) for symbol in self._sizes]
        return sizes + [np.array(values[symbol], INT64) for symbol in self._integers]

    def _type(self, stored: Stored) -> ArrayType:
        shape = trace_shape(stored.variable.shape, self._sizes)
        return ArrayType(tuple(shape[axis] for axis in stored.order), stored.variable.dtype)

    def _take_symbols(self, arrays: Sequence[Any]) -> tuple[dict[sympy.Symbol, Any], list[Any]]:
        integers = zip(self._integers, arrays[len(self._sizes) :], strict=False)
        return self._sizes | dict(integers), [*arrays[len(self._symbol_types) :]]

    def _trace_forward(self, *arrays: Any) -> list[Any]:
        """From the operands to the results, and then the other residuals."""
        program = self._program
        symbols, operands = self._take_symbols(arrays)
        translator = Translator(symbols, self._residuals)
        pairs = zip(program.operands, operands, strict=True)
        values = {x.variable: from_storage(array, x.order) for x, array in pairs}
        translator.run(program.steps, values)
        saved = {key: storage_of(x) for key, x in translator.saved.items()}
        self._saved = {key: (type_of(x), order) for key, (x, order) in saved.items()}
        results = [transpose(values[x.variable], x.order) for x in program.results]
        return results + [x for x, _ in saved.values()]

    def backward(self, seeded: tuple[int, ...]) -> _Backward:
        """From saved operands, the other residuals and the cotangents of the `seeded` results."""
        if seeded not in self._backward:
            self._backward[seeded] = self._derive([self._program.results[i] for i in seeded])
        return self._backward[seeded]

    def _derive(self, results: Sequence[Stored]) -> _Backward:
        program, operands = self._program, self._program.operands
        variables = [x.variable for x in results]
        steps = live_steps([step for step in program.steps if step.results], variables)
        reached = set(variables)
        for step in reversed(steps):
            if not reached.isdisjoint(step.results):
                reached.update(x for x in step.operands if x.is_active)
        wrt = [i for i, x in enumerate(operands) if x.variable in reached]

        def backward(*arrays: Any) -> list[Any]:
            symbols, rest = self._take_symbols(arrays)
            given = iter(rest)
            known = {i: next(given) for i in self.saved_operands}
            saved = {
                key: from_storage(next(given), order) for key, (_, order) in self._saved.items()
            }

            def primal(*active: Any) -> list[Any]:
                values = {
                    operands[i].variable: from_storage(x, operands[i].order)
                    for i, x in (known | dict(zip(wrt, active, strict=True))).items()
                }
                Translator(symbols, self._residuals, saved).run(steps, values)
                return [transpose(values[x.variable], x.order) for x in results]

            types = [self._type(operands[i]) for i in wrt]
            primals = [
                known[i] if i in known else unavailable(type)
                for i, type in zip(wrt, types, strict=True)
            ]
            (function, captures), _ = stage("torch.compile", primal, types)
            count = len(primals) + len(captures)
            request = requests.derivative(
                "vjp", call_primitive(function), count, tuple(range(len(wrt)))
            )
            return bind(request, *primals, *captures, *given)[len(results) :]

        types = [*self._symbol_types, *(self._type(operands[i]) for i in self.saved_operands)]
        types += [*(type for type, _ in self._saved.values()), *map(self._type, results)]
        return _Backward(_Function(backward, types), wrt)
