"""A function of JAX, traced for some types, as a flat function of our arrays."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from mlir_ad._core import order
from mlir_ad._core.array import Tracer
from mlir_ad._core.staging import label_of
from mlir_ad._ir.types import BOOL
from mlir_ad._jax import releases
from mlir_ad._jax.table import ACTIVE
from mlir_ad._jax.translator import Translator
from mlir_ad._jax.values import from_physical, is_differentiable, to_physical, type_of_aval
from mlir_ad._primitives import layout
from mlir_ad._primitives.elementwise import convert
from mlir_ad._transforms.derivatives import value_and_grad


class Arguments(NamedTuple):
    """The arguments of a call, taken apart as JAX does."""

    leaves: list[Any]
    #: Of `(positional, keyword values)`, with None in place of each static argument.
    structure: Any
    keywords: tuple[str, ...]
    #: Triples of position or name, type and value.
    static: tuple[tuple[int | str, type, Any], ...]

    @classmethod
    def split(
        cls, args: Sequence[Any], kwargs: dict[str, Any], static: dict[Any, Any]
    ) -> Arguments:
        positional = [None if i in static else x for i, x in enumerate(args)]
        named = [None if name in static else x for name, x in kwargs.items()]
        leaves, structure = jax.tree.flatten((positional, named))
        triples = tuple((place, type(value), value) for place, value in static.items())
        return cls(leaves, structure, tuple(kwargs), triples)

    def rebuild(self, leaves: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        args, values = self.structure.unflatten(leaves)
        kwargs: dict[Any, Any] = dict(zip(self.keywords, values, strict=True))
        for place, _, value in self.static:
            (args if isinstance(place, int) else kwargs)[place] = value
        return args, kwargs

    def call(self, fun: Callable[..., Any], leaves: Sequence[Any]) -> Any:
        args, kwargs = self.rebuild(leaves)
        return fun(*args, **kwargs)


class Program(NamedTuple):
    """`run` must be called while a trace of ours is staging. It takes and returns keys as words."""

    run: Callable[..., list[Any]]
    inputs: list[Any]
    outputs: list[Any]
    structure: Any
    #: The values of an enclosing trace of JAX that it uses. They are the last inputs.
    closed_over: list[Any]


def _with_users_names(
    error: Exception, fun: Callable[..., Any], arguments: Arguments, avals: Sequence[Any]
) -> Exception:
    """JAX's error again, from a trace in which it sees the function's own name and parameters."""
    places = [place for place, _, _ in arguments.static]
    numbers, names = ([x for x in places if isinstance(x, kind)] for kind in (int, str))
    try:
        arguments.call(jax.jit(fun, static_argnums=numbers, static_argnames=names).trace, avals)
    except type(error) as named:
        return named
    return error


def _trace(
    fun: Callable[..., Any], arguments: Arguments, avals: Sequence[Any]
) -> tuple[Any, Any, list[Any]]:
    def flat_function(*leaves: Any) -> Any:
        return arguments.call(fun, leaves)

    flat_function.__name__ = label_of(fun)
    try:
        jaxpr, structure = releases.trace(flat_function, avals)
    except jax.errors.JAXTypeError as error:
        raise _with_users_names(error, fun, arguments, avals) from None
    traced = [x for x in jaxpr.consts if isinstance(x, jax.core.Tracer)]
    if not traced:
        return jaxpr, structure, []

    def with_closure(*values: Any) -> Any:
        given = dict(zip(map(id, traced), values[len(avals) :], strict=True))
        constants = [given.get(id(x), x) for x in jaxpr.consts]
        return jax.core.eval_jaxpr(jaxpr.jaxpr, constants, *values[: len(avals)])

    return releases.trace(with_closure, [*avals, *map(jax.typeof, traced)])[0], structure, traced


def _enter(x: Any, aval: Any) -> Any:
    """An argument of 64 bits is narrowed here, if JAX works in 32, so that the call copies none."""
    return from_physical(convert(x, type_of_aval(releases.physical(aval)).dtype), aval)


def _marks(values: Sequence[Any], avals: Sequence[Any]) -> list[int]:
    """Any float may be active in a derivative that encloses the program."""
    is_enclosed = order.consult() > 0
    return [
        ACTIVE * (is_enclosed and isinstance(x, Tracer) and is_differentiable(aval))
        for x, aval in zip(values, avals, strict=True)
    ]


def plain(fun: Callable[..., Any], arguments: Arguments, avals: Sequence[Any]) -> Program:
    jaxpr, structure, closed_over = _trace(fun, arguments, avals)
    inputs, outputs = jaxpr.in_avals, jaxpr.out_avals

    def run(*values: Any) -> list[Any]:
        operands = [*map(_enter, values, inputs)]
        results = Translator(is_exact=False).run(jaxpr, operands, tuple(_marks(operands, inputs)))
        return [*map(to_physical, results, outputs)]

    run.__name__ = label_of(fun)
    return Program(run, inputs, outputs, structure, closed_over)


class Gradient(NamedTuple):
    """The options of `grad`. As a function, it makes a program like `plain`."""

    with_value: bool
    argnums: int | tuple[int, ...]
    has_aux: bool
    holomorphic: bool
    allow_int: bool

    def by_jax(self, fun: Callable[..., Any]) -> Callable[..., Any]:
        transform: Any = jax.value_and_grad if self.with_value else jax.grad
        return transform(fun, *self[1:])

    def _chosen(self, arguments: Arguments) -> Any:
        """The differentiated arguments, with the position of each leaf in its place."""
        args, _ = arguments.structure.unflatten(
            [*map(_Position, range(arguments.structure.num_leaves))]
        )
        numbers = [self.argnums] if isinstance(self.argnums, int) else self.argnums
        if not all(-len(args) <= number < len(args) for number in numbers):
            raise TypeError(
                f"argnums={self.argnums} is out of range: the call has {len(args)} positional "
                "arguments"
            )
        places = [number % len(args) for number in numbers]
        if len({*places, *(place for place, _, _ in arguments.static)}) < len(places) + len(
            arguments.static
        ):
            raise ValueError(f"argnums={self.argnums} names an argument twice, or a static one")
        return args[places[0]] if isinstance(self.argnums, int) else tuple(args[i] for i in places)

    def _check(self, label: str, inputs: Sequence[Any], result: Any) -> None:
        if self.has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError(f"with has_aux=True, {label} must return a pair (output, aux)")
        value = result[0] if self.has_aux else result
        if getattr(value, "shape", None) != ():
            raise TypeError(
                f"grad needs a function with a scalar output, but {label} returned {value}. Sum "
                "the output, or pass has_aux=True."
            )
        if not is_differentiable(value) or (value.dtype.kind == "c") != self.holomorphic:
            wanted = "a complex" if self.holomorphic else "a real floating-point"
            raise TypeError(
                f"grad needs {wanted} output with holomorphic={self.holomorphic}, but {label} "
                f"returned {value.dtype}"
            )
        for aval in inputs:
            if self.holomorphic and not (is_differentiable(aval) and aval.dtype.kind == "c"):
                raise TypeError(
                    f"with holomorphic=True, grad needs complex arguments, but got {aval.dtype}"
                )
            if not is_differentiable(aval) and not self.allow_int:
                raise TypeError(
                    f"grad needs floating-point arguments, but got {aval.dtype}. Use a float, such "
                    "as 2.0 for 2, or pass allow_int=True."
                )

    def __call__(
        self, fun: Callable[..., Any], arguments: Arguments, avals: Sequence[Any]
    ) -> Program:
        chosen, gradient_structure = jax.tree.flatten(self._chosen(arguments))
        jaxpr, structure, closed_over = _trace(fun, arguments, avals)
        inputs, outputs = jaxpr.in_avals, jaxpr.out_avals
        positions = [leaf.index for leaf in chosen]
        self._check(label_of(fun), [inputs[i] for i in positions], structure.unflatten(outputs))
        wrt, first = (
            [i for i in positions if is_differentiable(inputs[i])],
            int(not self.with_value),
        )

        def run(*values: Any) -> list[Any]:
            operands = [*map(_enter, values, inputs)]
            marks = tuple(ACTIVE if i in wrt else m for i, m in enumerate(_marks(operands, inputs)))
            translator = Translator(is_exact=not order.peek())

            def of_chosen(active: dict[int, Any]) -> tuple[Any, list[Any]]:
                given = [active.get(i, x) for i, x in enumerate(operands)]
                value, *aux = translator.run(jaxpr, given, marks)
                return value, aux

            of_chosen.__name__ = label_of(fun)
            evaluate = value_and_grad(of_chosen, has_aux=True, holomorphic=self.holomorphic)
            (value, aux), slopes = evaluate({i: operands[i] for i in wrt})
            results = [*map(to_physical, [value, *aux], outputs)][first:]
            gradients = [
                slopes[i] if i in slopes else layout.full(inputs[i].shape, np.zeros((), BOOL))
                for i in positions
            ]
            return results + gradients if self.with_value else gradients + results

        run.__name__ = f"gradient_of_{label_of(fun)}"
        tangents = [inputs[i].to_tangent_aval() for i in positions]
        pair = jax.tree_util.treedef_tuple
        if self.with_value:
            return Program(
                run, inputs, outputs + tangents, pair([structure, gradient_structure]), closed_over
            )
        if self.has_aux:
            gradient_structure = pair([gradient_structure, structure.children()[1]])
        return Program(run, inputs, tangents + outputs[1:], gradient_structure, closed_over)


class _Position:
    """A leaf that no container can mistake for data of its own."""

    def __init__(self, index: int) -> None:
        self.index = index


def as_argnums(argnums: Any) -> int | tuple[int, ...]:
    if isinstance(argnums, Sequence):
        return tuple(map(operator.index, argnums))
    return operator.index(argnums)
