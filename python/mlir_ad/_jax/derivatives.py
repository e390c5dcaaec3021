"""Keeps the derivative that JAX gives an equation, as a custom rule of ours.

Each function takes `emit`, which translates the equation for its value alone.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from mlir_ad._core import order
from mlir_ad._core.array import Tracer, type_of
from mlir_ad._core.staging import Closure, stage
from mlir_ad._ir.types import ArrayType, is_inexact
from mlir_ad._jax import releases
from mlir_ad._jax.flow import Flow, with_tangents
from mlir_ad._jax.table import ACTIVE, LINEAR, Marks, Site
from mlir_ad._jax.values import UnsupportedError, is_differentiable
from mlir_ad._numpy.reductions import any as any_of
from mlir_ad._primitives import control, custom, layout
from mlir_ad._primitives.requests import inexact_positions

Emit = Callable[..., list[Any]]


def detach(values: Sequence[Any]) -> list[Any]:
    return [
        custom.stop_gradient(x) if isinstance(x, Tracer) and is_inexact(x.dtype) else x
        for x in values
    ]


def stage_as(label: str, fun: Emit, types: Sequence[ArrayType]) -> Closure:
    named: Any = functools.partial(lambda *values: fun(*values))
    named.func.__name__ = label
    return stage(label, named, types)[0]


def _label(site: Site) -> str:
    params = site.equation.params
    if "call_jaxpr" in params:
        return params["call_jaxpr"].jaxpr.debug_info.func_name
    return site.equation.primitive.name


def _positions(marks: Marks, mark: int) -> tuple[int, ...]:
    return tuple(i for i, each in enumerate(marks) if each & mark)


def _replaced(values: Sequence[Any], positions: Sequence[int], new: Sequence[Any]) -> list[Any]:
    given = dict(zip(positions, new, strict=True))
    return [given.get(i, x) for i, x in enumerate(values)]


def _only_active(site: Site, operands: Sequence[Any]) -> list[Any]:
    """Our passes may count as active what JAX does not, and refuse that outside `wrt`."""
    return [x if m & ACTIVE else detach([x])[0] for x, m in zip(operands, site.marks, strict=True)]


def _stage_value(site: Site, emit: Emit, operands: Sequence[Any]) -> Closure:
    with order.shifted(-order.peek()):
        return stage_as(_label(site), emit, [*map(type_of, operands)])


def _marks_in_rule(marks: Marks) -> Marks:
    """A rule is differentiated only if more derivatives enclose it than the one that it serves."""
    return tuple(mark & ACTIVE if order.peek() else 0 for mark in marks)


def with_jvp(site: Site, flow: Flow, emit: Emit, *operands: Any) -> list[Any]:
    jaxpr, has_tangent, refusal = flow.jvp(site.equation, site.marks)
    wrt = tuple(i for i, has in enumerate(with_tangents(site.equation, site.marks)) if has)
    count = len(site.results)
    types = [*map(type_of, operands)]

    def rule(*values: Any) -> list[Any]:
        if refusal is not None:
            control.require(np.array(False), refusal)
            slopes = [layout.zeros(site.results[i]) for i in inexact_positions(site.results)]
            return emit(*values[: len(types)]) + slopes
        of_tangents = tuple(mark | LINEAR for mark in _marks_in_rule((ACTIVE,) * len(wrt)))
        results = site.translator.run(jaxpr, values, _marks_in_rule(site.marks) + of_tangents)
        tangents = dict(
            zip(itertools.compress(range(count), has_tangent), results[count:], strict=True)
        )
        return results[:count] + [
            tangents[i] if i in tangents else layout.zeros(site.results[i])
            for i in inexact_positions(site.results)
        ]

    with order.shifted(-1):
        staged = stage_as(f"{_label(site)}_jvp_rule", rule, types + [types[i] for i in wrt])
    value = _stage_value(site, emit, operands)
    results = custom.custom_jvp(value, staged, _only_active(site, operands), wrt)
    return [x if has else detach([x])[0] for x, has in zip(results, has_tangent, strict=True)]


def with_vjp(site: Site, emit: Emit, *operands: Any) -> list[Any]:
    equation, label = site.equation, _label(site)
    wrt, floats = _positions(site.marks, ACTIVE), inexact_positions(site.results)
    pullbacks = []

    def forward(*values: Any) -> list[Any]:
        def of_active(*active: Any) -> tuple[list[Any], list[Any]]:
            results = releases.bind(equation, *_replaced(values, wrt, active))
            return [results[i] for i in floats], results

        _, pullback, results = jax.vjp(of_active, *(values[i] for i in wrt), has_aux=True)
        residuals, structure = jax.tree.flatten(pullback)
        pullbacks.append(structure)
        return results + residuals

    def backward(*values: Any) -> Any:
        count = pullbacks[0].num_leaves
        return pullbacks[0].unflatten(values[:count])(list(values[count:]))

    first, _ = releases.trace(forward, [x.aval for x in equation.invars])
    count = len(site.results)
    seeds = [equation.outvars[i].aval.to_tangent_aval() for i in floats]
    second, _ = releases.trace(backward, [*first.out_avals[count:], *seeds])
    with order.shifted(-1):
        marks = _marks_in_rule(site.marks)
        types = [*map(type_of, operands)]
        ahead = stage_as(
            f"{label}_forward", lambda *xs: site.translator.run(first, xs, marks), types
        )
        later = _marks_in_rule(tuple(ACTIVE * is_differentiable(a) for a in second.in_avals))
        types = [*ahead.function.result_types[count:], *(site.results[i] for i in floats)]
        back = stage_as(
            f"{label}_backward", lambda *xs: site.translator.run(second, xs, later), types
        )
    value = _stage_value(site, emit, operands)
    return custom.custom_vjp(value, ahead, back, _only_active(site, operands), wrt)


def with_transpose(site: Site, emit: Emit, *operands: Any) -> list[Any]:
    """For an equation that a rule applies to tangents, such as a linear solve by iteration."""
    equation, label = site.equation, _label(site)
    linear, floats = _positions(site.marks, LINEAR), inexact_positions(site.results)
    fixed = [i for i in range(len(operands)) if i not in linear]
    avals = [x.aval for x in equation.invars]
    input_types = [type_of(operands[i]) for i in linear]

    def transposed(*values: Any) -> Any:
        def of_linear(*tangents: Any) -> list[Any]:
            given = _replaced(_replaced(avals, fixed, values[: len(fixed)]), linear, tangents)
            results = releases.bind(equation, *given)
            return [results[i] for i in floats]

        return jax.linear_transpose(of_linear, *(avals[i] for i in linear))([*values[len(fixed) :]])

    def rule(*cotangents: Any) -> list[Any]:
        seeds = [equation.outvars[i].aval for i in floats]
        try:
            jaxpr, _ = releases.trace(transposed, [*(avals[i] for i in fixed), *seeds])
        except UnsupportedError:
            raise
        except (NotImplementedError, RuntimeError, TypeError) as error:
            # Forward mode needs no transpose, and reverse mode none for a cotangent of 0.
            for cotangent in cotangents:
                control.require(~any_of(cotangent != np.zeros((), cotangent.dtype)), str(error))
            return [*map(layout.zeros, input_types)]
        marks = _marks_in_rule((*(site.marks[i] for i in fixed), *[ACTIVE] * len(floats)))
        return site.translator.run(jaxpr, [*(operands[i] for i in fixed), *cotangents], marks)

    def apply(*tangents: Any) -> list[Any]:
        results = emit(*_replaced(operands, linear, tangents))
        return [results[i] for i in floats]

    body = stage_as(label, apply, input_types)
    staged = stage_as(f"{label}_transposed", rule, [site.results[i] for i in floats])
    results = custom.custom_transpose(body, staged, [operands[i] for i in linear])
    if len(floats) == len(site.results):
        return results
    return _replaced(emit(*operands), floats, results)
