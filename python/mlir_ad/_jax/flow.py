"""Follows the marks of `table` through jaxprs.

Activity has to be the one that JAX finds: a custom rule may ask which tangents are zero, and may
raise if it is called at all.
"""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax

from mlir_ad._jax import releases
from mlir_ad._jax.releases import Jaxpr
from mlir_ad._jax.table import ACTIVE, LINEAR, Marks, is_derived_by_jax
from mlir_ad._jax.values import is_differentiable

CALLS = "call closed_call composite eval_jaxpr jit xla_metadata_call"
CUSTOM_CALLS = ("custom_jvp_call", "custom_vjp_call")
_CALLS = frozenset([*CALLS.split(), "remat2"])
_WITHOUT_SLOPE = frozenset(["bitcast_convert_type", "ceil", "floor", "round", "sign"])


def _union(a: Marks, b: Marks) -> Marks:
    return tuple(map(operator.or_, a, b))


def read_marks(known: dict[Any, int], atoms: Sequence[Any]) -> Marks:
    return tuple([0 if releases.is_literal(x) else known.get(x, 0) for x in atoms])


def with_tangents(equation: Any, marks: Marks) -> tuple[bool, ...]:
    """Which operands have a tangent in the equation's derivative.

    A custom rule that does not ask for symbolic zeros gets them all. As constants, JAX's zeros
    would be multiplied and added, and our passes could not tell that the rule is linear.
    """
    params = equation.params
    takes_all = equation.primitive.name == "custom_jvp_call" and not params["symbolic_zeros"]
    return tuple(
        bool(mark & ACTIVE)
        or (takes_all and i >= params["num_consts"] and is_differentiable(x.aval))
        for i, (x, mark) in enumerate(zip(equation.invars, marks, strict=True))
    )


class Jvp(NamedTuple):
    """JAX's derivative of an equation, or the message with which it refuses one."""

    jaxpr: Jaxpr
    has_tangent: list[bool]
    refusal: str | None = None


class Flow:
    def __init__(self, is_exact: bool) -> None:
        #: If false, a value is marked as active if any enclosing derivative might make it so.
        self._is_exact = is_exact
        # Each entry holds the object whose id is its key.
        self._results: dict[tuple[int, Marks], tuple[Any, Marks]] = {}
        self._jvps: dict[tuple[int, tuple[bool, ...]], tuple[Any, Jvp]] = {}

    def jvp(self, equation: Any, marks: Marks) -> Jvp:
        given = with_tangents(equation, marks)
        key = id(equation), given
        if key not in self._jvps:
            try:
                found = Jvp(*releases.jvp_of(equation, given))
            except Exception as error:
                if self._is_exact:
                    raise
                floats = [is_differentiable(x.aval) for x in equation.outvars]
                found = Jvp(None, floats, f"cannot differentiate '{equation.primitive}': {error}")
            self._jvps[key] = equation, found
        return self._jvps[key][1]

    def through_jaxpr(self, jaxpr: Jaxpr, marks: Marks) -> Marks:
        inner = jaxpr.jaxpr
        key = id(inner), marks
        if key not in self._results:
            known = dict(zip(inner.invars, marks, strict=True))
            for equation in inner.eqns if any(marks) else ():
                results = self.through(equation, read_marks(known, equation.invars))
                known.update(zip(equation.outvars, results, strict=True))
            self._results[key] = inner, read_marks(known, inner.outvars)
        return self._results[key][1]

    def through(self, equation: Any, marks: Marks) -> Marks:
        """The marks of the results, from those of the operands."""
        floats = [is_differentiable(x.aval) for x in equation.outvars] if any(marks) else []
        if not any(floats):
            return (0,) * len(equation.outvars)
        return tuple(map(operator.mul, self._through(equation, marks), floats))

    def _through(self, equation: Any, marks: Marks) -> Marks:
        params, count, union = equation.params, len(equation.outvars), 0
        name = equation.primitive.name if releases.is_own(equation.primitive) else ""
        for mark in marks:
            union |= mark
        if name in _CALLS or (name in CUSTOM_CALLS and union & LINEAR):
            return self.through_jaxpr(releases.called_jaxpr(params), marks)
        if name == "cond":
            results = (0,) * count
            for branch in params["branches"]:
                results = _union(results, self.through_jaxpr(branch, marks[1:]))
            return results
        if name == "while":
            return self.of_loop(equation, marks)[-count:]
        if name == "scan":
            settled, (start, carried) = self.of_loop(equation, marks), releases.scan_counts(params)
            rows = self.through_jaxpr(params["jaxpr"], settled)[carried:]
            return settled[start : start + carried] + rows
        if name in ("optimization_barrier", "sort"):
            return marks
        if name == "stop_gradient":
            return (union & LINEAR,)
        if name in CUSTOM_CALLS and self._is_exact and any(marks[: params["num_consts"]]):
            raise jax.errors.UnexpectedTracerError(
                "a function with a custom rule closes over a value that is differentiated"
            )
        if union & ACTIVE and name != "custom_vjp_call" and is_derived_by_jax(equation):
            return tuple(
                union & LINEAR | ACTIVE * has for has in self.jvp(equation, marks).has_tangent
            )
        return (0 if name in _WITHOUT_SLOPE else union,) * count

    def of_loop(self, equation: Any, marks: Marks) -> Marks:
        """The marks of the operands, with all that the carried ones get in later steps."""
        params = equation.params
        if equation.primitive.name == "scan":
            body, skipped, (start, count) = params["jaxpr"], 0, releases.scan_counts(params)
        else:
            body, skipped = params["body_jaxpr"], params["cond_nconsts"]
            start, count = skipped + params["body_nconsts"], len(equation.outvars)
        while True:
            carry = _union(marks[start : start + count], self.through_jaxpr(body, marks[skipped:]))
            if carry == marks[start : start + count]:
                return marks
            marks = marks[:start] + carry + marks[start + count :]
