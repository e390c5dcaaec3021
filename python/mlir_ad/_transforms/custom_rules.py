"""Functions with the user's own derivative, and checkpoints."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlir_ad._core import containers as tree, order, trees
from mlir_ad._core.array import Tracer, release, snapshot, to_operand, type_of
from mlir_ad._core.dispatch import ambient_trace, bind, innermost_trace
from mlir_ad._core.staging import StagingTrace, label_of, stage
from mlir_ad._eager.nodes import Node, or_zeros, present
from mlir_ad._eager.traces import EagerTrace
from mlir_ad._ir.sizes import shapes_may_agree
from mlir_ad._primitives import control, custom, requests
from mlir_ad._primitives.elementwise import convert
from mlir_ad._transforms.derivatives import Space, require_callable


def _transposed(
    label: str, linear: Callable[..., Sequence[Any]], inputs: Space, cotangents: Sequence[Any]
) -> list[Any]:
    """Applies the transpose of `linear`, whose work on other values runs at once."""
    with StagingTrace("transposition", ambient=ambient_trace.get() is not None) as trace:
        outputs = linear(inputs.spread([*map(trace.add_argument, inputs.select(inputs.types))]))
        kept = [i for i in present(cotangents) if trace.owns(outputs[i])]
        function, captures = trace.finish(label, [outputs[i] for i in kept])
    if not kept:
        return [None] * len(inputs.types)
    primitive = requests.transpose(function, len(inputs.inexact))
    return inputs.spread(bind(primitive, *captures, *(cotangents[i] for i in kept)))


class _Call:
    """One call of a function with a custom rule, over flat lists. None stands for a zero."""

    outputs: Space

    def __init__(self, function: _CustomFunction, args: Sequence[Any]) -> None:
        self.function, self.label = function, label_of(function.fun)
        self._args = args
        self._fixed = sorted(i % len(args) for i in function.nondiff_argnums)
        self.fixed = [args[i] for i in self._fixed]
        self.leaves, structure = trees.flatten_operands(
            tuple(x for i, x in enumerate(args) if i not in self._fixed)
        )
        self.inputs = Space(structure, [*map(type_of, self.leaves)])

    def arguments(self, leaves: Sequence[Any]) -> list[Any]:
        given = iter(trees.unflatten(self.inputs.structure, map(release, leaves)))
        return [x if i in self._fixed else next(given) for i, x in enumerate(self._args)]

    def take_output(self, result: Any, source: str) -> list[Any]:
        """The function and its rules must agree on the output."""
        leaves, structure = trees.flatten_operands(result)
        given = [*map(type_of, leaves)]
        if not hasattr(self, "outputs"):
            self.outputs = Space(structure, given)
        wanted = self.outputs.types
        if structure != self.outputs.structure or not all(
            shapes_may_agree(a.shape, b.shape) and (a.dtype == b.dtype or a.weak)
            for a, b in zip(given, wanted, strict=True)
        ):
            raise TypeError(
                f"{source} of {self.label} must return the function's own output, "
                f"{trees.unflatten(self.outputs.structure, wanted)}, but returned "
                f"{trees.unflatten(structure, given)}"
            )
        return [
            convert(release(x), type.dtype, type.weak)
            for x, type in zip(leaves, wanted, strict=True)
        ]

    def take_pair(self, result: Any, source: str, second: str) -> tuple[list[Any], Any]:
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError(f"{source} of {self.label} must return a pair (output, {second})")
        return self.take_output(result[0], source), result[1]

    def primal(self, *leaves: Any) -> list[Any]:
        return self.take_output(self.function.fun(*self.arguments(leaves)), "each call")

    def apply(self, leaves: Sequence[Any]) -> list[Any]:
        trace = innermost_trace(leaves)
        if isinstance(trace, EagerTrace):
            make = functools.partial(self.function.node_class, self, trace)
            return trace.add_custom_node(leaves, make)
        if trace is None or not order.consult() or not self.inputs.inexact:
            return self.primal(*leaves)
        # The rule takes the function's place in every derivative.
        with order.shifted(-order.peek()):
            primal, _ = stage(self.label, self.primal, self.inputs.types)
        if not self.outputs.inexact:
            return control.call(primal, *leaves)
        with order.shifted(-1):
            return self.function.stage_call(self, primal, leaves)

    def jvp(self, leaves: Sequence[Any], tangents: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        primals = trees.unflatten(self.inputs.structure, map(release, leaves))
        seeds = self.inputs.unflatten_derivatives(
            [None if t is None else release(t) for t in tangents]
        )
        outputs, derivative = self.take_pair(
            self.function.rules[0](*self.fixed, primals, seeds), "the JVP rule", "tangent"
        )
        what = f"the tangents from the JVP rule of {self.label}"
        return outputs, self.outputs.flatten_seeds(derivative, what, "its output")

    def forward(self, leaves: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """The outputs, and the residuals that are arrays."""
        result = self.function.rules[0](*self.arguments(leaves))
        outputs, residuals = self.take_pair(result, "the forward rule", "residuals")
        kept, structure = trees.flatten(residuals)
        arrays = [i for i, x in enumerate(kept) if isinstance(x, Tracer | np.ndarray)]
        others = [None if i in arrays else x for i, x in enumerate(kept)]
        self._residuals = structure, arrays, others
        return outputs, [snapshot(to_operand(kept[i])) for i in arrays]

    def backward(self, residuals: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        structure, arrays, others = self._residuals
        given = dict(zip(arrays, map(release, residuals), strict=True))
        kept = trees.unflatten(structure, [given.get(i, x) for i, x in enumerate(others)])
        seeds = self.outputs.unflatten_derivatives(
            [None if c is None else release(c) for c in cotangents]
        )
        result = self.function.rules[1](*self.fixed, kept, seeds)
        arguments = self.inputs.structure.children()
        if not isinstance(result, tuple | list) or len(result) != len(arguments):
            raise TypeError(
                f"the backward rule of {self.label} must return a tuple with a cotangent for "
                f"each of its {len(arguments)} arguments, but returned "
                f"{trees.describe(trees.flatten(result)[1])}"
            )
        pairs = zip(result, arguments, strict=True)
        result = tuple(
            trees.unflatten(tree, [None] * tree.num_leaves) if x is None else x for x, tree in pairs
        )
        what = f"the cotangents from the backward rule of {self.label}"
        return self.inputs.flatten_seeds(result, what, "its arguments")


class _CustomNode(Node):
    """Outside `jit`, rules run as plain Python and see real values."""

    def __init__(
        self, call: _Call, trace: EagerTrace, operands: list[Any], active: tuple[int, ...]
    ) -> None:
        super().__init__(call.label, operands, active)
        self._call, self._trace = call, trace

    def _unentangled(self, values: Sequence[Any]) -> list[Any]:
        if any(isinstance(x, Tracer) and x._trace.level >= self._trace.level for x in values):
            raise TypeError(
                f"{self.name} has a custom rule, but closes over a traced value. "
                "Pass that value as an argument, and not in nondiff_argnums."
            )
        return list(values)


class _JvpNode(_CustomNode):
    def _run(self, keeps_tape: bool) -> list[Any]:
        return self._unentangled(self._call.apply(self._operands))

    def _run_with_tangents(self, tangents: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        outputs, derivatives = self._call.jvp(self._operands, tangents)
        return self._unentangled(outputs), self._unentangled(derivatives)

    def _jvp(self, tangents: Sequence[Any]) -> list[Any]:
        return self._call.jvp(self._operands, tangents)[1]

    def _vjp(self, cotangents: Sequence[Any]) -> list[Any]:
        return _transposed(self.name, self._jvp, self._call.inputs, cotangents)


class _VjpNode(_CustomNode):
    def _run(self, keeps_tape: bool) -> list[Any]:
        outputs, self._residuals = self._call.forward(self._operands)
        self._unentangled(self._residuals)
        return self._unentangled(outputs)

    def _jvp(self, tangents: Sequence[Any]) -> list[Any]:
        return _transposed(self.name, self._vjp, self._call.outputs, tangents)

    def _vjp(self, cotangents: Sequence[Any]) -> list[Any]:
        return self._call.backward(self._residuals, cotangents)


def _dense(space: Space, derivatives: Sequence[Any]) -> list[Any]:
    return or_zeros(space.select(derivatives), space.select(space.types))


class _CustomFunction:
    node_class: type[_CustomNode]
    _definer: str

    def __init__(
        self,
        fun: Callable[..., Any],
        nondiff_argnums: Sequence[int] = (),
        nondiff_argnames: Sequence[str] = (),
    ) -> None:
        require_callable(fun, type(self).__name__)
        functools.update_wrapper(self, fun, updated=())
        named = [[*inspect.signature(fun).parameters].index(name) for name in nondiff_argnames]
        self.fun, self.nondiff_argnums = fun, tuple(dict.fromkeys([*nondiff_argnums, *named]))
        self.rules: tuple[Callable[..., Any], ...] = ()

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self.rules:
            raise AttributeError(
                f"{label_of(self.fun)} has no rule yet; give it with `{self._definer}`"
            )
        call = _Call(self, self._positional(args, kwargs))
        outputs = call.apply(call.leaves)
        return trees.unflatten(call.outputs.structure, outputs)

    def _positional(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Sequence[Any]:
        try:
            signature = inspect.signature(self.fun)
        except ValueError:
            signature = inspect.signature(lambda *args: None)
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        if kwargs.keys() & bound.kwargs.keys():
            raise TypeError(
                f"a custom rule cannot take the keyword-only arguments of {label_of(self.fun)}"
            )
        if not all(-len(bound.args) <= i < len(bound.args) for i in self.nondiff_argnums):
            raise TypeError(
                f"nondiff_argnums={self.nondiff_argnums} is out of range for {label_of(self.fun)}"
            )
        return bound.args

    def stage_call(self, call: _Call, primal: Any, leaves: Sequence[Any]) -> list[Any]:
        raise NotImplementedError


class custom_jvp(_CustomFunction):
    """Decorates a function whose derivative is given with `defjvp`. The rule serves both modes.

    The arguments in `nondiff_argnums` can be any objects. The rule gets them first.
    """

    node_class = _JvpNode
    _definer = "defjvp"

    def defjvp(self, jvp: Callable[..., Any]) -> Callable[..., Any]:
        """`jvp(primals, tangents)` returns the output and its tangent, linear in `tangents`."""
        self.rules = (jvp,)
        return jvp

    def defjvps(self, *jvps: Callable[..., Any] | None) -> None:
        """Gives one `jvp(tangent, output, *primals)` for each argument, or None for a zero."""
        if self.nondiff_argnums:
            raise TypeError("defjvps does not work with nondiff_argnums; use defjvp")

        def jvp(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
            output = self(*primals)
            terms = [
                rule(t, output, *primals) for rule, t in zip(jvps, tangents, strict=True) if rule
            ]
            return output, tree.map(
                lambda first, *rest: sum(rest, first), *terms
            ) if terms else None

        self.defjvp(jvp)

    def stage_call(self, call: _Call, primal: Any, leaves: Sequence[Any]) -> list[Any]:
        inputs, count = call.inputs, len(leaves)

        def rule(*values: Any) -> list[Any]:
            outputs, tangents = call.jvp(values[:count], inputs.spread(values[count:]))
            return [*outputs, *_dense(call.outputs, tangents)]

        rule.__name__ = f"{call.label}_jvp_rule"
        closure, _ = stage(call.label, rule, [*inputs.types, *inputs.select(inputs.types)])
        return custom.custom_jvp(primal, closure, leaves, inputs.inexact)


class custom_vjp(_CustomFunction):
    """Decorates a function whose reverse-mode derivative is given with `defvjp`.

    The arguments in `nondiff_argnums` can be any objects. The backward rule gets them first.
    """

    node_class = _VjpNode
    _definer = "defvjp"

    def defvjp(
        self, fwd: Callable[..., Any], bwd: Callable[..., Any], *, optimize_remat: bool = False
    ) -> None:
        """`fwd(*args)` returns the output and residuals. `bwd(residuals, cotangent)` returns a
        tuple with the cotangent of each argument, or None for a zero. `optimize_remat` is accepted
        as in JAX, and has no effect.
        """
        self.rules = fwd, bwd

    def stage_call(self, call: _Call, primal: Any, leaves: Sequence[Any]) -> list[Any]:
        outputs = call.outputs
        forward, _ = stage(call.label, lambda *values: call.forward(values), call.inputs.types)
        residuals = forward.function.result_types[len(outputs.types) :]

        def backward(*values: Any) -> list[Any]:
            cotangents = outputs.spread(values[len(residuals) :])
            return _dense(call.inputs, call.backward(values[: len(residuals)], cotangents))

        backward.__name__ = f"{call.label}_backward_rule"
        closure, _ = stage(call.label, backward, [*residuals, *outputs.select(outputs.types)])
        return custom.custom_vjp(primal, forward, closure, leaves, call.inputs.inexact)


def checkpoint(
    fun: Callable[..., Any],
    *,
    prevent_cse: bool = True,
    policy: Any = None,
    static_argnums: int | Sequence[int] = (),
) -> Callable[..., Any]:
    """Makes reverse mode keep only the arguments of `fun`, and run it again for the rest.

    `fun` is traced as under `jit`, but for the arguments in `static_argnums`. `prevent_cse` and
    `policy` are accepted as in JAX, and have no effect.
    """
    require_callable(fun, "checkpoint")
    numbers = [static_argnums] if isinstance(static_argnums, int) else static_argnums

    @functools.wraps(fun, updated=())
    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        static = {range(len(args))[number] for number in numbers}
        if not order.consult():
            given = (x if i in static else trees.as_arguments(x) for i, x in enumerate(args))
            return fun(*given, **trees.as_arguments(kwargs))
        leaves, structure = trees.flatten_operands(
            ([None if i in static else x for i, x in enumerate(args)], kwargs)
        )

        def flat_function(*values: Any) -> Any:
            given, keywords = trees.unflatten(structure, values)
            return fun(*(args[i] if i in static else x for i, x in enumerate(given)), **keywords)

        flat_function.__name__ = label_of(fun)
        closure, result = stage("checkpoint", flat_function, [*map(type_of, leaves)])
        return trees.unflatten(result, custom.checkpoint(closure, leaves))

    return checkpointed
