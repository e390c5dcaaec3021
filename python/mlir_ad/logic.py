"""Rules as einsum graphs over truth values in [0, 1], with gradients by name."""

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from mlir_ad import nn, numpy as xp
from mlir_ad._core.array import Array, ArrayLike
from mlir_ad._primitives.arguments import Axis, promote_inexact
from mlir_ad._transforms.derivatives import vjp
from mlir_ad._transforms.jit import jit

__all__ = ["Graph"]


def _either(a: Any, b: Any) -> Any:
    return xp.where((a >= b) | xp.isnan(a), a, b)


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: compare(a, b).astype(xp.result_type(a, b))


_REDUCTIONS = {"sum": xp.sum, "mean": xp.mean, "max": xp.max, "min": xp.min, "product": xp.prod}


def _reduce(a: Any, axes: Axis, by: str) -> Any:
    return _REDUCTIONS[by](a, axes)  # type: ignore[operator]


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "einsum": lambda *operands, subscripts: xp.einsum(subscripts, *operands),
    "not": lambda a: 1 - a,
    "and": lambda a, b: a * b,
    "or": _either,
    "probabilistic_or": lambda a, b: a + b - a * b,
    "nand": lambda a, b: 1 - a * b,
    "nor": lambda a, b: 1 - _either(a, b),
    "xor": lambda a, b: a + b - 2 * a * b,
    "implies": lambda a, b: _either(1 - a, b),
    "exists": lambda a, *, axes=None, by="max": _reduce(a, axes, by),
    "forall": lambda a, *, axes=None, by="min": _reduce(a, axes, by),
    "relu": nn.relu,
    "sigmoid": nn.sigmoid,
    "add": xp.add,
    "subtract": xp.subtract,
    **{name: _comparison(getattr(operator, name)) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
}


class _Node(NamedTuple):
    operation: str
    operands: tuple[str, ...]
    options: dict[str, Any]


class Graph:
    """Named tensors: inputs, constants, and operations on those that are already named."""

    def __init__(self, *inputs: str) -> None:
        """Takes the names of the inputs."""
        self._inputs: list[str] = []
        self._constants: dict[str, Array] = {}
        self._nodes: dict[str, _Node] = {}
        # A name never changes its meaning, so traces stay valid as the graph grows.
        self._evaluate = jit(self._compute, static_argnums=0)
        self._differentiate = jit(self._pull_back, static_argnums=(0, 1))
        for name in inputs:
            self._inputs.append(self._fresh(name))

    def _fresh(self, name: str) -> str:
        if name in self._inputs or name in self._constants or name in self._nodes:
            raise ValueError(f"the name {name!r} is taken")
        return name

    def _require(self, name: str) -> None:
        if name not in self._inputs and name not in self._constants and name not in self._nodes:
            raise KeyError(
                f"the name {name!r} is not bound to an input, a constant or an operation"
            )

    def constant(self, name: str, value: ArrayLike) -> str:
        """Names a copy of an array. Returns the name."""
        self._constants[self._fresh(name)] = xp.array(promote_inexact(value)[0])
        return name

    def add(self, name: str, operation: str, *operands: str, **options: Any) -> str:
        """Names the result of an operation on named tensors, which broadcast. Returns the name.

        The operations are "einsum" (with `subscripts`); "not", "and", "or", "probabilistic_or",
        "nand", "nor", "xor", "implies"; "exists" and "forall" (with `axes`, and `by` as "sum",
        "mean", "max", "min" or "product"); "eq", "ne", "lt", "le", "gt", "ge"; and "relu",
        "sigmoid", "add", "subtract".
        """
        if operation not in _OPERATIONS:
            raise ValueError(
                f"unknown operation {operation!r} for {name!r}; there are {', '.join(_OPERATIONS)}"
            )
        if options.get("by", "max") not in _REDUCTIONS:
            raise ValueError(
                f"unknown reduction {options['by']!r} for {name!r}; "
                f"there are {', '.join(_REDUCTIONS)}"
            )
        try:
            inspect.signature(_OPERATIONS[operation]).bind(*operands, **options)
        except TypeError as error:
            raise TypeError(f"bad operands of {operation!r} for {name!r}: {error}") from None
        for operand in operands:
            self._require(operand)
        self._nodes[self._fresh(name)] = _Node(operation, operands, options)
        return name

    def _compute(self, output: str, inputs: Mapping[str, Any]) -> Any:
        needed = {output}
        for name, node in reversed(self._nodes.items()):
            needed.update(node.operands if name in needed else ())
        if unbound := needed.intersection(self._inputs) - inputs.keys():
            raise KeyError(f"{output!r} needs the input {min(unbound)!r}, which has no value")
        values = self._constants | dict(inputs)
        for name, node in self._nodes.items():
            if name in needed:
                try:
                    values[name] = _OPERATIONS[node.operation](
                        *map(values.get, node.operands), **node.options
                    )
                except (TypeError, ValueError) as error:
                    error.add_note(
                        f"in {name!r}, the {node.operation!r} of {', '.join(node.operands)}"
                    )
                    raise
        return values[output]

    def _pull_back(
        self, output: str, wrt: tuple[str, ...], inputs: dict[str, Any], seed: Any
    ) -> Any:
        value, pullback = vjp(
            lambda active: self._compute(output, inputs | active), {n: inputs[n] for n in wrt}
        )
        return value, pullback(xp.ones_like(value) if seed is None else seed)[0]

    def _bind(self, output: str, inputs: Mapping[str, ArrayLike]) -> dict[str, Any]:
        self._require(output)
        if unknown := inputs.keys() - set(self._inputs):
            raise KeyError(f"the graph has no input {min(unknown)!r}")
        return {name: promote_inexact(value)[0] for name, value in inputs.items()}

    def evaluate(self, output: str, inputs: Mapping[str, ArrayLike]) -> Array:
        """The tensor of a name, compiled as by `jit`."""
        return self._evaluate(output, self._bind(output, inputs))

    def value_and_grad(
        self,
        output: str,
        inputs: Mapping[str, ArrayLike],
        *,
        wrt: Sequence[str] | None = None,
        seed: ArrayLike = None,
    ) -> tuple[Array, dict[str, Array]]:
        """The tensor of a name, and the gradient of its sum in each input, or in those of `wrt`.

        `seed` weights the elements of that sum.
        """
        wrt = sorted(inputs) if wrt is None else wrt
        if unbound := set(wrt) - inputs.keys():
            raise KeyError(f"wrt has {min(unbound)!r}, which is not among the given inputs")
        return self._differentiate(output, tuple(wrt), self._bind(output, inputs), seed)
