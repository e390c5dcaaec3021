"""Walks a jaxpr, and emits our primitives for each equation into the trace that is staging."""

import functools
import os
import site as python_site
import sysconfig
from collections.abc import Callable, Sequence
from typing import Any

import jax

from mlir_ad._core import locations
from mlir_ad._core.locations import Location
from mlir_ad._jax import derivatives, releases, rules  # noqa: F401 (fills the table)
from mlir_ad._jax.flow import CUSTOM_CALLS, Flow, read_marks
from mlir_ad._jax.folding import fold
from mlir_ad._jax.releases import Jaxpr
from mlir_ad._jax.table import LINEAR, REFUSED, Marks, Site, find_rule, is_derived_by_jax
from mlir_ad._jax.values import UnsupportedError, constant, type_of_aval
from mlir_ad._jax.zeros import Zeros

_LIBRARIES = tuple(
    os.path.join(folder, "")
    for folder in (
        sysconfig.get_path("stdlib"),
        python_site.getusersitepackages(),
        *python_site.getsitepackages(),
        os.path.dirname(jax.__file__),
        locations.PACKAGE,
    )
)


def _user_line(equation: Any) -> Location | None:
    """The innermost line that is in no installed library."""
    for code, offset in releases.frames(equation):
        if not code.co_filename.startswith(_LIBRARIES):
            return Location(code.co_filename, releases.line_of(code, offset))
    return None


class Translator:
    def __init__(self, is_exact: bool) -> None:
        """`is_exact` tells that all that is marked as active will be differentiated."""
        self.flow = Flow(is_exact)
        self._zeros = Zeros()
        # Each entry holds the object whose id is its key.
        self._constants: dict[int, tuple[Any, Any]] = {}
        self._expansions: dict[Any, tuple[Any, Jaxpr]] = {}

    def run(self, jaxpr: Jaxpr, operands: Sequence[Any], marks: Marks) -> list[Any]:
        inner, caller = jaxpr.jaxpr, locations.user_location()
        values = dict(zip(inner.invars, operands, strict=True))
        for variable, value in zip(inner.constvars, jaxpr.consts, strict=True):
            values[variable] = self._constant(value, variable.aval)
        known = dict(zip(inner.invars, marks, strict=True))

        def read(atoms: Sequence[Any]) -> list[Any]:
            return [constant(x.val, x.aval) if releases.is_literal(x) else values[x] for x in atoms]

        for equation in inner.eqns:
            given = read_marks(known, equation.invars)
            location = _user_line(equation) or caller
            token = locations.pinned.set(location)
            try:
                types = [type_of_aval(x.aval) for x in equation.outvars]
                site, inputs = Site(self, equation, given, types), read(equation.invars)
                results = self._apply(site, self._zeros.reveal(site, inputs))
                self._zeros.note(equation, inputs, results)
            except UnsupportedError as error:
                if not error.is_located:
                    error.args = (f"{location}: cannot translate '{equation.primitive}': {error}",)
                    error.is_located = True
                raise
            finally:
                locations.pinned.reset(token)
            values.update(zip(equation.outvars, results, strict=True))
            if any(given):
                known.update(zip(equation.outvars, self.flow.through(equation, given), strict=True))
        return read(inner.outvars)

    def _constant(self, value: Any, aval: Any) -> Any:
        if isinstance(value, jax.core.Tracer):
            raise jax.errors.UnexpectedTracerError(
                "a custom rule closes over a value that JAX traces; pass it as an argument"
            )
        if id(value) not in self._constants:
            self._constants[id(value)] = value, constant(value, aval)
        return self._constants[id(value)][1]

    def _apply(self, site: Site, operands: Sequence[Any]) -> list[Any]:
        equation = site.equation
        if not any(site.marks) or not is_derived_by_jax(equation):
            return self._emit(site, operands)
        is_linear = any(mark & LINEAR for mark in site.marks)
        if not any(self.flow.through(equation, site.marks)):
            return self._emit_value(site, *derivatives.detach(operands))
        # JAX drops the rule of a function that is applied to tangents, and so do we.
        if is_linear and equation.primitive.name in CUSTOM_CALLS:
            return self._emit(site, operands)
        emit = functools.partial(self._emit_value, site)
        if site.is_active and equation.primitive.name == "custom_vjp_call":
            emit = functools.partial(derivatives.with_vjp, site, emit)
        elif site.is_active:
            emit = functools.partial(derivatives.with_jvp, site, self.flow, emit)
        if is_linear and releases.has_transpose(equation.primitive):
            return derivatives.with_transpose(site, emit, *operands)
        return emit(*operands) if site.is_active else self._emit(site, operands)

    def _emit_value(self, site: Site, *operands: Any) -> list[Any]:
        return self._emit(site._replace(marks=(0,) * len(operands)), operands)

    def _emit(self, site: Site, operands: Sequence[Any]) -> list[Any]:
        primitive = site.equation.primitive
        if folded := fold(site, operands):
            results = folded
        elif found := find_rule(primitive):
            results = found.apply(site, operands)
        elif primitive.name in REFUSED and releases.is_own(primitive):
            raise UnsupportedError(REFUSED[primitive.name])
        elif expansion := releases.expansion(site.equation):
            results = self.expand(site, expansion, operands)
        else:
            raise UnsupportedError(
                "mlir_ad has no rule for this primitive, and JAX does not lower it to others. "
                "Call it through `jax.pure_callback`."
            )
        made = [(x.shape, x.dtype) for x in results]
        if made != [type[:2] for type in site.results]:
            raise UnsupportedError(f"its translation gives {made}, and not {site.results}")
        return results

    def expand(self, site: Site, fun: Callable[..., Any], operands: Sequence[Any]) -> list[Any]:
        """Translates a function of JAX in place of the equation."""
        jaxpr = self.trace_once(site, fun, [x.aval for x in site.equation.invars])
        return self.run(jaxpr, operands, site.marks)

    def trace_once(self, site: Site, fun: Callable[..., Any], avals: Sequence[Any]) -> Jaxpr:
        """`fun` must depend on nothing but the equation's primitive, parameters and types."""
        equation = site.equation
        key: Any = equation.primitive, *(x.aval for x in equation.invars), *equation.params.items()
        try:
            hash(key)
        except TypeError:
            key = id(equation)
        if key not in self._expansions:
            with equation.ctx.manager:
                self._expansions[key] = equation, releases.trace(fun, avals)[0]
        return self._expansions[key][1]

    def is_zero(self, x: Any) -> bool:
        return x in self._zeros

    def loop_marks(self, equation: Any, marks: Marks) -> Marks:
        return self.flow.of_loop(equation, marks)
