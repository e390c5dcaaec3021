"""`grad`, `jvp`, `vjp` and their kin, over nested containers."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlir_ad._core import trees
from mlir_ad._core.array import Tracer, abstract_type, release, to_operand, type_of, wrap
from mlir_ad._core.containers import Partial
from mlir_ad._core.dispatch import bind
from mlir_ad._core.dtypes import float0, promote
from mlir_ad._core.staging import label_of, stage
from mlir_ad._eager.nodes import or_zeros, spread
from mlir_ad._ir.sizes import shapes_may_agree
from mlir_ad._ir.types import ArrayType, is_inexact, kind_of
from mlir_ad._primitives import requests
from mlir_ad._primitives.elementwise import ShapeError, convert
from mlir_ad._primitives.layout import zeros
from mlir_ad._transforms import linearization

Argnums = int | Sequence[int]


def require_callable(fun: Any, name: str) -> None:
    if not callable(fun):
        raise TypeError(f"{name} takes a function, but got {fun!r:.80}")


class Space:
    """The structure and types of a tree of arrays, and so of its tangents."""

    def __init__(self, structure: trees.TreeDef, types: Sequence[ArrayType]) -> None:
        self.structure, self.types = structure, types
        self.inexact = requests.inexact_positions(types)

    def flatten_seeds(self, tree: Any, what: str, model: str) -> list[Any]:
        """A leaf for each array, with None for an integer or where the user left one out."""
        if tree is None:
            return [None] * len(self.types)
        seeds = trees.flatten_like(self.structure, tree, what, model)
        return [_fit_seed(x, t, what) for x, t in zip(seeds, self.types, strict=True)]

    def unflatten_derivatives(self, values: Sequence[Any]) -> Any:
        pairs = zip(values, self.types, strict=True)
        return trees.unflatten(
            self.structure, [zero_tangent(t) if x is None else x for x, t in pairs]
        )

    def select(self, leaves: Sequence[Any]) -> list[Any]:
        return [leaves[i] for i in self.inexact]

    def spread(self, values: Sequence[Any]) -> list[Any]:
        return spread(values, self.inexact, len(self.types))


def zero_tangent(type: ArrayType) -> Any:
    return zeros(type) if is_inexact(type.dtype) else np.zeros(type.shape, float0)


def _fit_seed(seed: Any, type: ArrayType, what: str) -> Any:
    if seed is None or not is_inexact(type.dtype):
        return None
    seed = to_operand(seed)
    given = type_of(seed)
    if not shapes_may_agree(given.shape, type.shape):
        raise ShapeError(f"{what} must have the shape of their values, but got {given} for {type}")
    if given.dtype == type.dtype:
        return seed if isinstance(seed, Tracer) else wrap(seed, type.weak)
    if given.weak and promote([given, type])[0] == type.dtype:
        return convert(seed, type.dtype, type.weak)
    raise TypeError(f"{what} must have the dtype of their values, but got {given} for {type}")


class Problem:
    """A function of trees, as a flat function of its inexact leaves."""

    outputs: Space

    def __init__(self, fun: Callable[..., Any], args: Sequence[Any], has_aux: bool) -> None:
        self._fun, self._has_aux = fun, has_aux
        self.label = label_of(fun)
        self._leaves, structure = trees.flatten_operands(tuple(args))
        self.inputs = Space(structure, [*map(type_of, self._leaves)])
        self.primals = self.inputs.select(self._leaves)

    def __call__(self, *primals: Any) -> tuple[list[Any], list[Any]]:
        pairs = zip(self.inputs.spread(primals), self._leaves, strict=True)
        leaves = [release(given) if x is None else x for x, given in pairs]
        result, aux = self._fun(*trees.unflatten(self.inputs.structure, leaves)), None
        if self._has_aux:
            if not isinstance(result, tuple | list) or len(result) != 2:
                raise TypeError(
                    f"with has_aux=True, {self.label} must return a pair (output, aux), but it "
                    f"returned {trees.describe(trees.flatten(result)[1])}"
                )
            result, aux = result
        outputs, structure = trees.flatten_operands(result)
        self.outputs = Space(structure, [*map(type_of, outputs)])
        aux_leaves, self._aux_structure = trees.flatten(aux)
        return outputs, aux_leaves

    def result(self, outputs: Sequence[Any]) -> Any:
        return trees.unflatten(self.outputs.structure, outputs)

    def aux(self, leaves: Sequence[Any]) -> tuple[Any, ...]:
        """What to append to a transformation's results."""
        return (trees.unflatten(self._aux_structure, leaves),) if self._has_aux else ()


def select_arguments(
    fun: Callable[..., Any], argnums: Argnums, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Callable[..., Any], list[Any]]:
    """`fun` as a function of the arguments in `argnums` alone, and those arguments."""
    numbers = [*map(operator.index, argnums if isinstance(argnums, Sequence) else [argnums])]
    if not all(-len(args) <= number < len(args) for number in numbers):
        raise TypeError(
            f"argnums={argnums} is out of range: the call has {len(args)} positional arguments"
        )
    positions = [number % len(args) for number in numbers]
    if len(set(positions)) < len(positions):
        raise ValueError(f"argnums={argnums} names an argument twice")

    def partial(*chosen: Any) -> Any:
        given = dict(zip(positions, chosen, strict=True))
        return fun(*(given.get(i, arg) for i, arg in enumerate(args)), **kwargs)

    partial.__name__ = label_of(fun)
    return partial, [args[i] for i in positions]


def check_kinds(name: str, what: str, types: Sequence[ArrayType], kinds: str) -> None:
    for type in types:
        if kind_of(type.dtype) not in kinds:
            wanted = {"c": "complex", "f": "real floating-point"}.get(kinds, "floating-point")
            if type.dtype.kind == "c":
                remedy = "Pass holomorphic=True for a holomorphic function, or use vjp."
            elif kinds == "c":
                remedy = "That is what holomorphic=True means."
            else:
                remedy = "Use a float, such as 2.0 for 2, or convert with `astype(float)`."
            raise TypeError(f"{name} needs {wanted} {what}, but got {type}. {remedy}")


def value_and_grad(
    fun: Callable[..., Any],
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., tuple[Any, Any]]:
    """Like `grad`, but the new function returns `(value, gradient)`.

    With `has_aux` it returns `((value, aux), gradient)`.
    """
    require_callable(fun, "grad")

    @functools.wraps(fun, updated=())
    def evaluate(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        problem = Problem(*select_arguments(fun, argnums, args, kwargs), has_aux)
        kinds = "c" if holomorphic else "biufc" if allow_int else "fc"
        check_kinds("grad", "arguments", problem.inputs.types, kinds)

        def scalar_function(*primals: Any) -> tuple[list[Any], list[Any]]:
            results = problem(*primals)
            structure, types = problem.outputs.structure, problem.outputs.types
            if not structure.is_leaf() or types[0].shape:
                got = types[0] if structure.is_leaf() else trees.describe(structure)
                raise TypeError(
                    f"grad needs a function with a scalar output, but {problem.label} returned "
                    f"{got}. Sum the output, pass has_aux=True, or use jacrev or vjp."
                )
            check_kinds("grad", "output", types, "c" if holomorphic else "f")
            return results

        value, gradients, aux = linearization.gradient(
            problem.label,
            scalar_function,
            problem.primals,
            lambda t: wrap(np.ones((), t.dtype), t.weak),
        )
        gradient = problem.inputs.unflatten_derivatives(problem.inputs.spread(gradients))
        value = (value, *problem.aux(aux)) if has_aux else value
        return value, gradient if isinstance(argnums, Sequence) else gradient[0]

    return evaluate


def grad(
    fun: Callable[..., Any],
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., Any]:
    """Makes a function that gives the gradient of `fun`, whose output is a scalar.

    Args:
        argnums: The positional argument to differentiate, or a sequence of them.
        has_aux: `fun` returns `(output, aux)`, and the new function `(gradient, aux)`.
        holomorphic: Promises that `fun` is holomorphic, which allows a complex output.
        allow_int: Allows integer arguments, whose gradients have the dtype `float0`.
    """
    with_value = value_and_grad(fun, argnums, has_aux, holomorphic, allow_int)

    @functools.wraps(fun, updated=())
    def evaluate(*args: Any, **kwargs: Any) -> Any:
        value, gradient = with_value(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return evaluate


def jvp(
    fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """Forward mode: returns `fun(*primals)` and its derivative along `tangents`, then any aux."""
    require_callable(fun, "jvp")
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes its primals and tangents as tuples, as in jvp(f, (x,), (dx,))")
    problem = Problem(fun, primals, has_aux)
    inputs = problem.inputs
    seeds = inputs.flatten_seeds(tuple(tangents), "the tangents", "the primals")
    seeds = or_zeros(inputs.select(seeds), inputs.select(inputs.types))
    outputs, derivatives, aux = linearization.forward(
        problem.label, problem, problem.primals, seeds
    )
    tangent = problem.outputs.unflatten_derivatives(derivatives)
    return problem.result(outputs), tangent, *problem.aux(aux)


def _push_forward(inputs: Space, outputs: Space, sweep: Any, *tangents: Any) -> Any:
    seeds = inputs.flatten_seeds(tangents, "the tangents", "the primals")
    return outputs.unflatten_derivatives(sweep("jvp", inputs.select(seeds)))


def _pull_back(inputs: Space, outputs: Space, sweep: Any, *cotangents: Any) -> Any:
    if len(cotangents) != 1:
        raise TypeError(
            f"the function from vjp takes one argument, but got {len(cotangents)}. Pass the "
            "cotangents of several outputs in a tuple, as the outputs were returned."
        )
    seeds = outputs.flatten_seeds(cotangents[0], "the cotangents", "the output")
    return inputs.unflatten_derivatives(inputs.spread(sweep("vjp", seeds)))


def _linearize(name: str, apply: Any, fun: Any, primals: Any, has_aux: bool) -> tuple[Any, ...]:
    require_callable(fun, name)
    problem = Problem(fun, primals, has_aux)
    outputs, aux, sweep = linearization.linearize(name, problem.label, problem, problem.primals)
    linear = Partial(functools.partial(apply, problem.inputs, problem.outputs), sweep)
    return problem.result(outputs), linear, *problem.aux(aux)


def vjp(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Reverse mode: returns `fun(*primals)`, its pullback, and then any aux.

    The pullback maps a cotangent of the output to a tuple with one for each primal. It can be
    called many times and from many threads, and takes None for a cotangent that is absent.
    """
    return _linearize("vjp", _pull_back, fun, primals, has_aux)


def linearize(fun: Callable[..., Any], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Returns `fun(*primals)`, the linear map from tangents to its tangent, and then any aux."""
    return _linearize("linearize", _push_forward, fun, primals, has_aux)


def linear_transpose(fun: Callable[..., Any], *primals: Any) -> Callable[[Any], tuple[Any, ...]]:
    """The transpose of a linear function. Only the shapes and dtypes of `primals` are used.

    A function that is not linear raises `CompileError`, with the line that breaks linearity.
    """
    require_callable(fun, "linear_transpose")
    leaves, structure = trees.flatten(primals)
    inputs = Space(structure, [*map(abstract_type, leaves)])
    check_kinds("linear_transpose", "arguments", inputs.types, "fc")
    (function, captures), result = stage(
        "linear_transpose", lambda *xs: fun(*trees.unflatten(structure, xs)), inputs.types
    )
    outputs = Space(result, function.result_types)

    def transposed(captures: Sequence[Any], cotangent: Any) -> Any:
        seeds = outputs.flatten_seeds(cotangent, "the cotangents", "the output")
        seeds = or_zeros(outputs.select(seeds), outputs.select(outputs.types))
        primitive = requests.transpose(function, len(leaves))
        return trees.unflatten(structure, bind(primitive, *captures, *seeds) if leaves else [])

    return Partial(transposed, captures)
