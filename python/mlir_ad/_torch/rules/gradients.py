"""Steps that decide a derivative, and compute nothing."""

from typing import Any

from mlir_ad._core.array import type_of
from mlir_ad._core.staging import stage
from mlir_ad._primitives import custom
from mlir_ad._torch import derivatives
from mlir_ad._torch.program import Step
from mlir_ad._torch.storage_order import pointwise
from mlir_ad._torch.table import Cost, Site, layout_rule, rule


@layout_rule("detach")
def _detach(site: Site, x: Any) -> Any:
    return derivatives.detach(x)


@rule("with_value", Cost.HIGH, linear_in="x value", moves_only=True)
def _with_value(site: Site, x: Any, value: Any) -> Any:
    return derivatives.with_value(x, value)


def _conjugate(x: Any) -> Any:
    """PyTorch's complex gradients are the conjugates of ours."""
    return pointwise(lambda z: z.math("conj"), x) if x.dtype.kind == "c" else x


@rule("custom_function", linear_in="inputs outputs", moves_only=True)
def _custom_function(
    site: Site, inputs: list[Any], outputs: list[Any], captures: list[Any], backward: Step
) -> list[Any]:
    """`outputs`, whose cotangents `backward` turns into those of `inputs`."""
    if not site.translator.is_backward:
        return outputs
    first, last = len(inputs), len(inputs) + len(outputs)

    def pull_back(*arrays: Any) -> list[Any]:
        operands = [*arrays[: len(captures)], *map(_conjugate, arrays[len(captures) :])]
        given = dict(zip(backward.arguments["given"], operands, strict=True))
        steps = backward.arguments["steps"]
        return [*map(_conjugate, site.translator.run_block(steps, given, backward.results))]

    operands = [*inputs, *outputs, *captures]
    types = [*map(type_of, operands)]
    primal, _ = stage("custom_vjp", lambda *xs: xs[first:last], types)
    forward, _ = stage("custom_vjp", lambda *xs: xs[first:], types)
    reverse, _ = stage("custom_vjp", pull_back, [*types[last:], *types[first:last]])
    return custom.custom_vjp(primal, forward, reverse, operands, tuple(range(first)))
