"""The ops that give the user a say in a derivative."""

from collections.abc import Sequence
from typing import Any

from mlir_ad._core.dispatch import Primitive, bind
from mlir_ad._core.staging import Closure
from mlir_ad._ir import scalar
from mlir_ad._ir.builder import Builder, Value, result_types_of_call
from mlir_ad._ir.function import Function
from mlir_ad._ir.sizes import Shape
from mlir_ad._ir.types import INT64, ArrayType
from mlir_ad._primitives.elementwise import size_as_array
from mlir_ad._primitives.requests import Positions, call_operands, emit_request


def _emit_stop_gradient(b: Builder, operands: Sequence[Value], _: Shape) -> list[Value]:
    (x,) = operands
    return [b.op(f"ad.stop_gradient {x.name} : {x.type.mlir}", x.type)]


def stop_gradient(x: Any) -> Any:
    return bind(Primitive("stop_gradient", _emit_stop_gradient), x)[0]


def _emit_call_like(
    b: Builder,
    operands: Sequence[Value],
    _: Shape,
    op: str,
    function: Function,
    wrt: Positions | None,
    rules: tuple[tuple[str, Function], ...],
) -> list[Value]:
    attributes = [] if wrt is None else [f"wrt {list(wrt)}"]
    attributes += [f"{role} {b.refer(rule)}" for role, rule in rules]
    passed = call_operands(b, function, operands)
    return emit_request(
        b, op, function, passed, " ".join(attributes), result_types_of_call(function)
    )


def _bind(
    op: str, function: Function, wrt: Positions | None, operands: Sequence[Any], **rules: Function
) -> list[Any]:
    parameters = op, function, wrt, tuple(rules.items())
    return bind(Primitive(function.label, _emit_call_like, parameters, (), False), *operands)


def checkpoint(closure: Closure, operands: Sequence[Any]) -> list[Any]:
    return _bind("checkpoint", closure.function, None, [*operands, *closure.captures])


class _Environment:
    """All that a function and its rules close over. Each of them takes it first, and whole."""

    def __init__(self, *closures: Closure) -> None:
        self._sizes = [*{s.terms: s for c in closures for s in c.function.free_sizes}.values()]
        self._captures = {id(x): x for closure in closures for x in closure.captures}
        self._types = {
            id(x): type
            for closure in closures
            for x, type in zip(
                closure.captures[::-1], closure.function.argument_types[::-1], strict=False
            )
        }
        self.operands = [*map(size_as_array, self._sizes), *self._captures.values()]

    def adapt(self, closure: Closure, passes_on_after: int | None = None) -> Function:
        """With `passes_on_after`, the environment is returned after that many of the results."""
        function = closure.function
        b = Builder(function.location)
        sizes = [b.add_argument(ArrayType((), INT64)) for _ in self._sizes]
        for size, value in zip(self._sizes, sizes, strict=True):
            b.define_size(size, scalar.extract(b, value).to_index().name)
        shared = {key: b.add_argument(self._types[key]) for key in self._captures}
        own = function.argument_types[: len(function.argument_types) - len(closure.captures)]
        results = b.inline(
            function, [*map(b.add_argument, own), *(shared[id(x)] for x in closure.captures)]
        )
        if passes_on_after is not None:
            results[passes_on_after:passes_on_after] = [*sizes, *shared.values()]
        return b.finish(function.label, results)

    def shift(self, wrt: Sequence[int]) -> Positions:
        return tuple(len(self.operands) + i for i in wrt)


def custom_jvp(
    primal: Closure, rule: Closure, operands: Sequence[Any], wrt: Positions
) -> list[Any]:
    shared = _Environment(primal, rule)
    operands = [*shared.operands, *operands]
    return _bind(
        "custom_jvp",
        shared.adapt(primal),
        shared.shift(wrt),
        operands,
        rule=shared.adapt(rule).without_dead_code(),
    )


def custom_vjp(
    primal: Closure, forward: Closure, backward: Closure, operands: Sequence[Any], wrt: Positions
) -> list[Any]:
    shared = _Environment(primal, forward, backward)
    return _bind(
        "custom_vjp",
        shared.adapt(primal),
        shared.shift(wrt),
        [*shared.operands, *operands],
        forward=shared.adapt(forward, passes_on_after=len(primal.function.results)),
        backward=shared.adapt(backward).without_dead_code(),
    )


def custom_transpose(linear: Closure, rule: Closure, operands: Sequence[Any]) -> list[Any]:
    """`linear` is linear in all its arguments. The derivative in its captures is its body's."""
    shared = _Environment(linear, rule)
    wrt = shared.shift(range(len(operands)))
    operands = [*shared.operands, *operands]
    return _bind("custom_transpose", shared.adapt(linear), wrt, operands, rule=shared.adapt(rule))
