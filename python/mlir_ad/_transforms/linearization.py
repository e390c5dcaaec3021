"""Differentiates a function of flat lists, eagerly if its arguments have values, or else staged.

A flat function takes inexact arrays. It returns its outputs, and auxiliary leaves of any kind.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mlir_ad._core import order
from mlir_ad._core.array import Tracer, contents_of, release, snapshot, type_of
from mlir_ad._core.containers import Partial
from mlir_ad._core.dispatch import ambient_trace, bind, innermost_trace
from mlir_ad._core.locations import user_location
from mlir_ad._core.staging import Closure, StagingTrace
from mlir_ad._eager.nodes import or_zeros, present, spread
from mlir_ad._eager.traces import EagerTrace, EagerTracer, ForwardTrace, RecordTrace, Tangent
from mlir_ad._ir.types import is_inexact
from mlir_ad._primitives import control, custom, requests

FlatFunction = Callable[..., tuple[list[Any], list[Any]]]


class Linearized(NamedTuple):
    outputs: list[Any]
    aux: list[Any]
    #: `sweep("jvp", tangents)` or `sweep("vjp", cotangents)`. None stands for zero on both sides.
    sweep: Callable[[str, Sequence[Any]], list[Any]]


def runs_eagerly(primals: Sequence[Any]) -> bool:
    return ambient_trace.get() is None and all(contents_of(x) is not None for x in primals)


def _release_aux(trace: EagerTrace, aux: Sequence[Any]) -> list[Any]:
    return [release(x._primal) if trace.owns(x) else x for x in aux]


def _record(name: str, fun: FlatFunction, primals: Sequence[Any], keeps_tape: bool) -> Linearized:
    with RecordTrace(name, keeps_tape) as trace, order.shifted(1):
        outputs, aux = map(trace.join_sides, fun(*map(trace.add_input, primals)))
        values, numbers = trace.split(outputs)

    def sweep(mode: str, seeds: Sequence[Any]) -> list[Any]:
        if mode == "jvp":
            return _fresh(trace.push_forward(seeds, numbers), seeds)
        return _fresh(trace.pull_back(seeds, numbers), seeds)

    return Linearized([*map(release, values)], _release_aux(trace, aux), Partial(sweep))


def _fresh(values: Sequence[Any], given: Sequence[Any]) -> list[Any]:
    """Copies what would otherwise be the user's own array, or be returned twice."""
    seen = set(map(id, given))
    results = []
    for x in values:
        results.append(release(x) if x is not None and id(x) in seen else x)
        seen.add(id(x))
    return results


class _Staged:
    """A flat function in MLIR. Its results are the outputs, then the traced auxiliary leaves."""

    def __init__(self, name: str, label: str, fun: FlatFunction, primals: Sequence[Any]) -> None:
        with StagingTrace(name, ambient=ambient_trace.get() is not None) as trace:
            with order.shifted(1):
                outputs, self._aux = fun(*[trace.add_argument(type_of(x)) for x in primals])
            self._traced_aux = [i for i, x in enumerate(self._aux) if trace.owns(x)]
            aux = [self._aux[i] for i in self._traced_aux]
            # Stopping is cheaper than a cotangent of zeros, but would stop outer derivatives too.
            if aux and order.consult() == 0:
                aux = [custom.stop_gradient(x) if is_inexact(x.dtype) else x for x in aux]
            self.closure: Closure = trace.finish(label, [*outputs, *aux])
        self.count = len(outputs)
        self.operands = [*primals, *self.closure.captures]
        self.wrt = (*range(len(primals)), *(len(primals) + i for i in trace.zero_inputs))
        self.result_types = self.closure.function.result_types
        self.primitive = control.call_primitive(self.closure.function)

    def unpack(self, results: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        traced = dict(zip(self._traced_aux, results[self.count :], strict=False))
        return list(results[: self.count]), [traced.get(i, x) for i, x in enumerate(self._aux)]

    def all_cotangents(self, cotangents: Sequence[Any]) -> list[Any]:
        padded = [*cotangents, *[None] * len(self._traced_aux)]
        floats = requests.inexact_positions(self.result_types)
        return or_zeros([padded[i] for i in floats], [self.result_types[i] for i in floats])

    def output_tangents(self, tangents: Sequence[Any]) -> list[Any]:
        floats = requests.inexact_positions(self.result_types)
        return spread(tangents, floats, len(self.result_types))[: self.count]


def _stage(
    name: str, label: str, fun: FlatFunction, primals: Sequence[Any], keeps_tape: bool
) -> Linearized:
    staged = _Staged(name, label, fun, [*map(snapshot, primals)])
    function, wrt, tape = staged.closure.function, staged.wrt, None
    home = innermost_trace(staged.operands)
    if keeps_tape and wrt and isinstance(home, StagingTrace):
        *results, tape = bind(
            requests.linearize(requests.TapeType(function, wrt)), *staged.operands
        )
    else:
        results = bind(staged.primitive, *staged.operands)

    # The operands are leaves of a tree, so that a sweep can be returned from `jit` or a rule.
    def sweep(operands: Sequence[Any], mode: str, seeds: Sequence[Any]) -> list[Any]:
        given = present(seeds)
        floats = requests.inexact_positions(staged.result_types[: staged.count])
        if not given or not wrt or not floats:
            return [None] * (staged.count if mode == "jvp" else len(wrt))
        is_home = all(a is b for a, b in zip(operands, staged.operands, strict=True))
        if tape is not None and is_home and innermost_trace([tape, *seeds]) is home:
            if mode == "vjp":
                return bind(requests.sweep(mode), tape, *staged.all_cotangents(seeds))
            tangents = or_zeros(seeds, [function.argument_types[i] for i in wrt])
            return staged.output_tangents(bind(requests.sweep(mode), tape, *tangents))
        # A tape cannot cross into another function, so that one runs the primal for itself.
        inputs, outputs = (given, floats) if mode == "jvp" else (wrt, given)
        primitive = requests.derivative(mode, staged.primitive, len(operands), inputs, outputs)
        values = bind(primitive, *operands, *[seeds[i] for i in given])
        return spread(values, floats, staged.count) if mode == "jvp" else values

    return Linearized(*staged.unpack(results), Partial(sweep, staged.operands))


def linearize(
    name: str, label: str, fun: FlatFunction, primals: Sequence[Any], keeps_tape: bool = True
) -> Linearized:
    """`keeps_tape` is false for a caller whose sweeps are batched, and so cannot use one."""
    if runs_eagerly(primals):
        return _record(name, fun, primals, keeps_tape)
    return _stage(name, label, fun, primals, keeps_tape)


def forward(
    label: str, fun: FlatFunction, primals: Sequence[Any], tangents: Sequence[Any]
) -> tuple[list[Any], list[Any], list[Any]]:
    """The outputs, their tangents, and the auxiliary leaves."""
    if runs_eagerly(primals):
        location = user_location()
        with ForwardTrace("jvp") as trace, order.shifted(1):
            pairs = zip(primals, tangents, strict=True)
            inputs = [
                EagerTracer(trace, snapshot(x), Tangent(snapshot(t)), location) for x, t in pairs
            ]
            outputs, aux = map(trace.join_sides, fun(*inputs))
            values, derivatives = trace.split(outputs)
        derivatives = [None if x is None else release(x.value) for x in derivatives]
        return [*map(release, values)], derivatives, _release_aux(trace, aux)
    staged = _Staged("jvp", label, fun, primals)
    if not staged.wrt:
        outputs, aux = staged.unpack(bind(staged.primitive, *staged.operands))
        return outputs, [None] * len(outputs), aux
    primitive = requests.derivative("jvp", staged.primitive, len(staged.operands), staged.wrt)
    values = bind(primitive, *staged.operands, *tangents)
    outputs, aux = staged.unpack(values)
    return outputs, staged.output_tangents(values[len(staged.result_types) :]), aux


def gradient(
    label: str, fun: FlatFunction, primals: Sequence[Any], seed: Callable[[Any], Any]
) -> tuple[Any, list[Any], list[Any]]:
    """The one output, its gradients and the auxiliary leaves. `seed` maps a type to its 1."""
    if runs_eagerly(primals) or not primals:
        (value,), aux, sweep = linearize("grad", label, fun, primals)
        return value, sweep("vjp", [seed(type_of(value))]), aux
    staged = _Staged("grad", label, fun, primals)
    primitive = requests.derivative("vjp", staged.primitive, len(staged.operands), staged.wrt)
    cotangents = staged.all_cotangents([seed(staged.result_types[0])])
    values = bind(primitive, *staged.operands, *cotangents)
    (value,), aux = staged.unpack(values)
    return value, values[len(staged.result_types) :], aux


def stop_gradient(x: Any) -> Any:
    while type(x) is EagerTracer:
        x = release(x)._primal
    if not isinstance(x, Tracer):
        return release(x)
    return custom.stop_gradient(x) if is_inexact(x.dtype) else x
