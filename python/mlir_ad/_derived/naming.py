"""Intermediate values with names, which a pullback can seed and report."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

from mlir_ad._core import containers as tree, options, trees
from mlir_ad._core.array import to_operand, type_of
from mlir_ad._core.dispatch import innermost_trace
from mlir_ad._core.staging import label_of
from mlir_ad._transforms import linearization
from mlir_ad._transforms.derivatives import Problem, Space, check_kinds, require_callable


class _Names:
    """Each named value is added to a new input of zeros, whose cotangent is then its own."""

    def __init__(self) -> None:
        self.trace: Any = None
        self.values: dict[str, Any] = {}

    def add(self, name: str, value: Any) -> Any:
        leaves, structure = trees.flatten_operands(value)
        check_kinds("named", "values", [*map(type_of, leaves)], "fc")
        if name in self.values:
            raise ValueError(f"the name {name!r} is given twice")
        if (trace := innermost_trace(leaves)) and trace.level > self.trace.level:
            raise ValueError(
                f"{name!r} is named inside {trace.transformation}, out of named_vjp's reach. "
                "Return the value from there, and name it outside."
            )
        self.values[name] = trees.unflatten(
            structure, [x + self.trace.add_zero_input(type_of(x)) for x in leaves]
        )
        return self.values[name]


_names: ContextVar[_Names | None] = ContextVar("names", default=None)


def named(value: Any, name: str) -> Any:
    """Returns `value`, a tree of float arrays, and gives it a name for `named_vjp`."""
    names = _names.get()
    return value if names is None else names.add(name, value)


def named_vjp(
    fun: Callable[..., Any], *primals: Any
) -> tuple[Any, dict[str, Any], Callable[..., Any]]:
    """Like `vjp`, but returns the output, the values that `named` saw, and the pullback.

    `pullback(cotangent, seeds={})` also takes cotangents for named values. It returns those of the
    primals, and a dict with the whole cotangent of every named value.
    """
    require_callable(fun, "named_vjp")
    names = _Names()

    def with_names(*args: Any) -> tuple[Any, list[Any]]:
        token = _names.set(names)
        try:
            # A cached trace of a `jit` function would skip its calls of `named`.
            with options.overridden(disable_jit=True):
                return fun(*args), list(names.values.values())
        finally:
            _names.reset(token)

    def flat_function(*inputs: Any) -> Any:
        names.trace = inputs[0]._trace
        return problem(*inputs)

    problem = Problem(with_names, primals, has_aux=False)
    if not problem.primals:
        raise TypeError("named_vjp needs a floating-point argument")
    outputs, _, sweep = linearization.linearize(
        "named_vjp", label_of(fun), flat_function, problem.primals
    )
    output, values = problem.result(outputs)
    order, count = list(names.values), len(problem.primals)
    leaves, structure = tree.flatten(values)
    probes = Space(structure, [*map(type_of, map(to_operand, leaves))])

    def pullback(
        cotangent: Any, seeds: Mapping[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        seeds = seeds or {}
        if unknown := seeds.keys() - set(order):
            raise KeyError(f"no value is named {min(unknown)!r}; the names are {order}")

        def or_nothing(given: Any, model: Any) -> Any:
            return tree.map(lambda _: None, model) if given is None else given

        given = (
            or_nothing(cotangent, output),
            [or_nothing(seeds.get(n), x) for n, x in zip(order, values, strict=True)],
        )
        results = sweep("vjp", problem.outputs.flatten_seeds(given, "the cotangents", "the values"))
        inputs = problem.inputs.unflatten_derivatives(problem.inputs.spread(results[:count]))
        return inputs, dict(zip(order, probes.unflatten_derivatives(results[count:]), strict=True))

    return output, dict(zip(order, values, strict=True)), pullback
