"""Evaluates SymPy's expressions of PyTorch's symbols, on numbers, dynamic sizes or arrays."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import sympy

from mlir_ad import numpy as xp
from mlir_ad._core.array import Tracer
from mlir_ad._ir.errors import DynamicSizeError
from mlir_ad._ir.sizes import count_steps, is_dynamic, larger, smaller


def _fold(combine: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *values: functools.reduce(combine, values)


def _extreme(of_sizes: Callable[[Any, Any], Any], of_arrays: Any) -> Callable[..., Any]:
    def combine(a: Any, b: Any) -> Any:
        return (of_sizes if _is_size(a) and _is_size(b) else of_arrays)(a, b)

    return _fold(combine)


def _is_size(x: Any) -> bool:
    return isinstance(x, int) or is_dynamic(x)


def _power(base: Any, exponent: Any) -> Any:
    if _is_size(base) and isinstance(exponent, int) and exponent > 0:
        return functools.reduce(operator.mul, [base] * exponent)
    return (base * 1.0) ** exponent


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "Add": _fold(operator.add),
    "Mul": _fold(operator.mul),
    "Max": _extreme(larger, xp.maximum),
    "Min": _extreme(smaller, xp.minimum),
    "Identity": lambda x: x,
    "ToFloat": lambda x: x * 1.0,
    "OpaqueUnaryFn_sqrt": lambda x: _power(x, 0.5),
    "Pow": _power,
    "FloatPow": _power,
    "PowByNatural": _power,
    "FloatTrueDiv": operator.truediv,
    "IntTrueDiv": operator.truediv,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
}


def trace_formula(expression: Any, symbols: Mapping[sympy.Symbol, Any]) -> Any:
    """A number, a dynamic size if it can be one, or else a weakly typed array."""
    if not isinstance(expression, sympy.Basic):
        return expression
    if expression.is_number:
        return int(expression) if expression.is_Integer else float(expression)
    if expression in symbols:
        return symbols[expression]
    name = type(expression).__name__
    if name not in _OPERATIONS:
        raise DynamicSizeError(f"the number {expression} has no translation")
    operands = [trace_formula(x, symbols) for x in expression.args]
    if name == "FloorDiv" and is_dynamic(operands[0]) and isinstance(operands[1], int):
        dividend, divisor = operands
        # A symbol is at least 2, which SymPy only knows to be at least 1.
        shifted = expression.args[0].subs({s: s + 1 for s in expression.free_symbols})
        if divisor > 0 and shifted.is_nonnegative:
            return count_steps(dividend - (divisor - 1), divisor)
    return _OPERATIONS[name](*operands)


def trace_shape(shape: Any, symbols: Mapping[sympy.Symbol, Any]) -> tuple[Any, ...]:
    sizes = tuple(trace_formula(size, symbols) for size in shape)
    if any(isinstance(size, Tracer) for size in sizes):
        raise DynamicSizeError(f"the shape {shape} has no translation")
    return sizes


def evaluate(expression: sympy.Basic, values: Mapping[sympy.Symbol, int]) -> Any:
    if expression in values:
        return values[expression]
    result = expression.xreplace({symbol: sympy.Integer(n) for symbol, n in values.items()})
    if isinstance(result, sympy.logic.boolalg.BooleanAtom):
        return bool(result)
    return int(result) if result.is_Integer else float(result)
