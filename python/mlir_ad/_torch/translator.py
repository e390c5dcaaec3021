"""Emits our primitives for the steps of a program, into the trace that is staging."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy

from mlir_ad._core import locations
from mlir_ad._ir.errors import DynamicSizeError
from mlir_ad._ir.sizes import is_empty, same_shape, shapes_may_agree
from mlir_ad._ir.types import FLOAT32, ArrayType, is_inexact, kind_of
from mlir_ad._primitives import elementwise, layout
from mlir_ad._torch import storage_order
from mlir_ad._torch.derivatives import with_value
from mlir_ad._torch.errors import UnsupportedError
from mlir_ad._torch.formulas import trace_formula, trace_shape
from mlir_ad._torch.program import Formula, Step, Variable, map_leaves
from mlir_ad._torch.residuals import Residuals
from mlir_ad._torch.table import RULES, Site

#: A variable, or a step with the number of the array that its rule keeps.
ResidualKey = Variable | tuple[Step, int]


def unavailable(type: ArrayType) -> Any:
    """Stands for a value that the backward pass does not read. If it did, NaN would show that."""
    return layout.full(type.shape, np.array(np.nan if is_inexact(type.dtype) else 0, type.dtype))


class Translator:
    def __init__(
        self,
        symbols: Mapping[sympy.Symbol, Any],
        residuals: Residuals,
        saved: dict[ResidualKey, Any] | None = None,
    ) -> None:
        """The backward pass is given what is `saved`. The forward pass collects it."""
        self.is_backward = saved is not None
        self.saved = {} if saved is None else saved
        self._symbols, self._residuals = symbols, residuals
        self._kept = 0

    def type_of(self, variable: Variable) -> ArrayType:
        return ArrayType(trace_shape(variable.shape, self._symbols), variable.dtype)

    def run(self, steps: Sequence[Step], values: dict[Variable, Any]) -> None:
        """Adds the results of the steps to `values`."""
        for step in steps:
            if self.is_backward and step not in self._residuals.steps:
                values |= {x: self.saved[x] for x in step.results if x in self.saved}
                continue
            for variable, x in zip(step.results, self._apply(step, values), strict=True):
                values[variable] = (
                    self._save(variable, x) if variable in self._residuals.saved else x
                )

    def run_block(
        self, steps: Sequence[Step], given: dict[Variable, Any], results: Sequence[Variable]
    ) -> list[Any]:
        """Translates steps that are not differentiated."""
        Translator(self._symbols, Residuals(set(), set())).run(steps, given)
        return [given[x] for x in results]

    def keep(self, step: Step, x: Any) -> Any:
        self._kept += 1
        return self._save((step, self._kept), x) if step in self._residuals.steps else x

    def _save(self, key: ResidualKey, x: Any) -> Any:
        if self.is_backward:
            return with_value(x, self.saved[key])
        self.saved[key] = x
        return x

    def _apply(self, step: Step, values: Mapping[Variable, Any]) -> list[Any]:
        rule = RULES[step.name]

        def read(x: Any) -> Any:
            if isinstance(x, Formula):
                items = {symbol: _as_number(read(v)) for symbol, v in x.items.items()}
                return trace_formula(x.expression, {**self._symbols, **items})
            if not isinstance(x, Variable):
                return x
            array = values[x] if x in values else unavailable(self.type_of(x))
            is_narrow = kind_of(x.dtype) == "f" and x.dtype.itemsize == 2 and not rule.moves_only
            return storage_order.convert(array, FLOAT32) if is_narrow else array

        self._kept = 0
        token = locations.pinned.set(step.location)
        try:
            types = [*map(self.type_of, step.results)]
            if types and all(is_empty(type.shape) for type in types):
                return [*map(layout.zeros, types)]
            results = rule.emit(Site(self, step, types), **map_leaves(read, step.arguments))
            listed = results if isinstance(results, list | tuple) else [results]
            return [_fit(x, type) for x, type in zip(listed, types, strict=True)]
        except DynamicSizeError:
            raise
        except Exception as error:
            place = f" at {step.location}" if step.location else ""
            raise UnsupportedError(f"aten.{step.name}{place} ({error})") from error
        finally:
            locations.pinned.reset(token)


def _as_number(x: Any) -> Any:
    """What `Tensor.item` returns."""
    dtype = np.dtype({"f": float, "b": bool, "c": complex}.get(kind_of(x.dtype), int))
    return elementwise.convert(layout.reshape(x, ()), dtype, weak=True)


def _fit(x: Any, type: ArrayType) -> Any:
    """None stands for a result that only PyTorch's own backward pass would read."""
    if x is None or is_empty(type.shape):
        return unavailable(type)
    if not shapes_may_agree(x.shape, type.shape):
        raise ValueError(f"its translation has the shape {x.shape}, and not {type.shape}")
    if not same_shape(x.shape, type.shape):
        x = storage_order.respell(x, type.shape)
    return storage_order.convert(x, type.dtype)
