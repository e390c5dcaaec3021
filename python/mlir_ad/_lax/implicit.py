"""Derivatives of the solution of an equation, by the implicit function theorem."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from mlir_ad._core import order, trees
from mlir_ad._core.array import type_of
from mlir_ad._core.dispatch import innermost_trace
from mlir_ad._core.staging import Closure, stage
from mlir_ad._eager.traces import EagerTrace
from mlir_ad._ir.sizes import shapes_may_agree
from mlir_ad._ir.types import is_inexact
from mlir_ad._lax.operations import stop_gradient
from mlir_ad._primitives import control, custom
from mlir_ad._primitives.elementwise import convert
from mlir_ad._transforms.custom_rules import custom_jvp
from mlir_ad._transforms.derivatives import jvp, linear_transpose, linearize
from mlir_ad._transforms.jit import jit

Flat = list[Any]


class _Unknown:
    """The structure and types of a solution."""

    def __init__(self, name: str, model: Any) -> None:
        leaves, self.structure = trees.flatten_operands(model)
        self.name, self.leaves = name, [convert(x, x.dtype) for x in leaves]
        self.types = [*map(type_of, self.leaves)]
        if not all(is_inexact(type.dtype) for type in self.types):
            raise TypeError(f"{name} solves for floats, but got {self.unflatten(self.types)}")

    def unflatten(self, leaves: Sequence[Any]) -> Any:
        return trees.unflatten(self.structure, leaves)

    def flatten(self, value: Any, source: str) -> Flat:
        leaves, structure = trees.flatten_operands(value)
        given = [*map(type_of, leaves)]
        if structure != self.structure or not all(
            shapes_may_agree(a.shape, b.shape) and (a.weak or a.dtype == b.dtype)
            for a, b in zip(given, self.types, strict=True)
        ):
            raise TypeError(
                f"{source} of {self.name} must return {self.unflatten(self.types)}, but returned "
                f"{trees.unflatten(structure, given)}"
            )
        return [convert(x, type.dtype) for x, type in zip(leaves, self.types, strict=True)]

    def trace_map(self, fun: Callable[[Any], Any], source: str) -> Closure:
        return stage(
            self.name, lambda *xs: self.flatten(fun(self.unflatten(xs)), source), self.types
        )[0]

    def trace_solver(
        self, solve: Any, operator: Closure, has_aux: bool, source: str
    ) -> tuple[Closure, trees.TreeDef]:
        """Its results are the solution, then the auxiliary leaves. It is never differentiated."""

        def apply(x: Any) -> Any:
            return self.unflatten(control.call(operator, *self.flatten(x, "the iterates")))

        def solver(*leaves: Any) -> tuple[Flat, Any]:
            result = solve(apply, self.unflatten(leaves))
            solution, aux = result if has_aux else (result, None)
            return self.flatten(solution, source), aux

        with order.shifted(-order.peek()):
            (function, captures), structure = stage(self.name, solver, self.types)
        return Closure(function, stop_gradient(captures)), structure.child(1)

    def result(self, values: Flat, aux: trees.TreeDef, has_aux: bool) -> Any:
        solution = self.unflatten(values[: len(self.leaves)])
        return (solution, trees.unflatten(aux, values[len(self.leaves) :])) if has_aux else solution


def _call(function: Any, captures: Flat, x: Flat) -> Flat:
    return control.call(Closure(function, captures), *x)


def _transposed(function: Any, captures: Flat, y: Flat) -> Flat:
    return list(linear_transpose(lambda *x: _call(function, captures, list(x)), *y)(y))


# `jit` traces each variant once, however many rules refer to it.
@functools.partial(jit, static_argnums=(0, 1, 2))
def _linear_solve(
    functions: tuple[Any, ...], is_transposed: bool, flips: int, captures: list[Flat], b: Flat
) -> Flat:
    """`functions` are the operator and its solvers. The result transposes `flips` times."""
    types, solver = [*map(type_of, b)], 2 if is_transposed else 1
    if functions[solver] is None:
        raise TypeError(
            "reverse mode needs transpose_solve in custom_linear_solve, or symmetric=True"
        )

    def apply(parameters: Flat, x: Flat) -> Flat:
        if is_transposed:
            return _transposed(functions[0], parameters, x)
        return _call(functions[0], parameters, x)

    @custom_jvp
    def solve(parameters: Flat, constants: list[Flat], b: Flat) -> Flat:
        return _call(functions[solver], constants[solver - 1], b)[: len(b)]

    @solve.defjvp
    def solve_jvp(primals: Any, tangents: Any) -> tuple[Flat, Flat]:
        parameters, constants, b = primals
        again = functools.partial(
            _linear_solve, functions, is_transposed, flips, [parameters, *constants]
        )
        x = again(b)
        change = jvp(lambda p: apply(p, x), (parameters,), (tangents[0],))[1]
        return x, again([db - dax for db, dax in zip(tangents[2], change, strict=True)])

    def solution(*b: Any) -> Flat:
        return solve(captures[0], captures[1:], list(b))

    if not flips or functions[3 - solver] is None:
        return solution(*b)

    def transposed_solution(*b: Any) -> Flat:
        return _linear_solve(functions, not is_transposed, flips - 1, captures, list(b))

    linear, rule = (
        stage("custom_linear_solve", f, types)[0] for f in (solution, transposed_solution)
    )
    return custom.custom_transpose(linear, rule, b)


def custom_linear_solve(
    matvec: Callable[[Any], Any],
    b: Any,
    solve: Callable[[Any, Any], Any],
    transpose_solve: Callable[[Any, Any], Any] | None = None,
    symmetric: bool = False,
    has_aux: bool = False,
) -> Any:
    """Solves `matvec(x) = b` with `solve(matvec, b)`. Derivatives never enter `solve`.

    Reverse mode needs `transpose_solve(vecmat, b)`, unless the operator is `symmetric`. With
    `has_aux`, the solvers and this function return `(x, aux)`, and `aux` has no derivative.
    """
    unknown = _Unknown("custom_linear_solve", b)
    operator = unknown.trace_map(matvec, "matvec")
    solver, aux = unknown.trace_solver(solve, operator, has_aux, "solve")
    transposed_solver = solver if symmetric else Closure(None, [])  # type: ignore[arg-type]
    if transpose_solve is not None:
        vecmat = operator
        if not symmetric:
            vecmat, _ = stage(
                unknown.name, lambda *y: _transposed(*operator, list(y)), unknown.types
            )
        transposed_solver, _ = unknown.trace_solver(
            transpose_solve, vecmat, has_aux, "transpose_solve"
        )
    functions, captures = zip(operator, solver, transposed_solver, strict=True)
    # Each derivative may transpose once, and `linear_transpose` may be applied twice on top.
    x = _linear_solve(functions, False, order.consult() + 2, list(captures), unknown.leaves)
    if has_aux:
        x += control.call(solver, *stop_gradient(unknown.leaves))[len(x) :]
    return unknown.result(x, aux, has_aux)


def custom_root(
    f: Callable[[Any], Any],
    initial_guess: Any,
    solve: Callable[[Any, Any], Any],
    tangent_solve: Callable[[Any, Any], Any],
    has_aux: bool = False,
) -> Any:
    """Finds a root of `f` with `solve(f, initial_guess)`, differentiable in what `f` closes over.

    `tangent_solve(g, y)` solves `g(x) = y` for the linearization `g` of `f` at the root. With
    `has_aux`, `solve` and this function return `(root, aux)`, and `aux` has no derivative.
    """
    unknown = _Unknown("custom_root", initial_guess)
    function, parameters = unknown.trace_map(f, "f")
    solver, aux = unknown.trace_solver(solve, Closure(function, parameters), has_aux, "solve")
    found = control.call(solver, *stop_gradient(unknown.leaves))
    count = len(unknown.leaves)
    if not order.consult() and not isinstance(innermost_trace(parameters), EagerTrace):
        return unknown.result(found, aux, has_aux)

    def solve_linearized(*leaves: Any) -> Flat:
        def residual(x: Any) -> Any:
            x = unknown.flatten(x, "the iterates")
            return unknown.unflatten(_call(function, parameters, x))

        _, slope = linearize(residual, unknown.unflatten(leaves[:count]))
        solution = tangent_solve(slope, unknown.unflatten(leaves[count:]))
        return unknown.flatten(solution, "tangent_solve")

    # A rule cannot close over traced values, so all that `tangent_solve` uses becomes an argument.
    (tangent_solver, used), _ = stage(unknown.name, solve_linearized, unknown.types * 2)

    @custom_jvp
    def root(parameters: Flat, used: Flat, x: Flat) -> Flat:
        return x

    @root.defjvp
    def root_jvp(primals: Any, tangents: Any) -> tuple[Flat, Flat]:
        parameters, used, x = primals[0], primals[1], root(*primals)
        _, change = jvp(lambda p: _call(function, p, x), (parameters,), (tangents[0],))
        return x, _call(tangent_solver, used, [*x, *(-y for y in change)])

    return unknown.result(root(parameters, used, found[:count]) + found[count:], aux, has_aux)
