"""Records a `torch.autograd.Function` with its own backward pass."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from mlir_ad._torch.aliases import Slot
from mlir_ad._torch.errors import UnsupportedError
from mlir_ad._torch.program import Step, Variable, live_steps
from mlir_ad._torch.recording import Recorder, tensors_in, variable_like


def record_custom_function(
    recorder: Recorder,
    run: Callable[..., Any],
    forward: Any,
    backward: Any,
    *args: Any,
    non_differentiable_idx: Sequence[int],
    **options: Any,
) -> Any:
    """The arguments are those of Dynamo's `autograd_function_apply`. `run` interprets a graph."""
    if options.get("dirty_idx") or options.get("output_grad_dtypes"):
        raise UnsupportedError("an autograd.Function with mark_dirty or set_output_grad_dtype")
    saved: list[Any] = []

    class Recorded(torch.autograd.Function):
        """Gives the fake results the right `requires_grad`."""

        @staticmethod
        def forward(ctx: Any, *args: Any) -> Any:
            outputs, saved[:] = run(forward, *args)
            listed = outputs if isinstance(outputs, list | tuple) else [outputs]
            ctx.mark_non_differentiable(*(listed[i] for i in non_differentiable_idx))
            return outputs

    inputs = {i: recorder.read(x) for i, x in enumerate(args) if isinstance(x, torch.Tensor)}
    inputs = {i: value for i, value in inputs.items() if value.is_active}
    outputs = Recorded.apply(*args)
    if not inputs:
        return outputs
    listed = outputs if isinstance(outputs, list | tuple) else [outputs]
    active = [x for x in tensors_in(outputs) if x.requires_grad]
    with torch.no_grad():
        values = [*map(recorder.read, active)]
        block = _record_backward(
            recorder, lambda *seeds: run(backward, *seeds, *saved), listed, saved, args, inputs
        )
    results = recorder.add_step(
        "custom_function", {"inputs": [*inputs.values()], "outputs": values, **block}, values
    )
    for tensor, result in zip(active, results, strict=True):
        recorder.bind(tensor, Slot(result))
    return outputs


def _record_backward(
    recorder: Recorder,
    backward: Callable[..., Any],
    outputs: Sequence[Any],
    saved: Sequence[Any],
    args: Sequence[Any],
    inputs: dict[int, Variable],
) -> dict[str, Any]:
    seeds = [torch.zeros_like(x) if isinstance(x, torch.Tensor) else None for x in outputs]
    cotangents = [
        recorder.bind(seed, Slot(variable_like(seed))).value
        for seed, output in zip(seeds, outputs, strict=True)
        if seed is not None and output.requires_grad
    ]
    with recorder.isolated(tensors_in([*saved])) as slots:
        start, draws = len(recorder.steps), len(recorder.draws)
        returned = backward(*seeds)
        gradients = [recorder.read(_fit(returned[i], args[i])) for i in inputs]
    if any(slot.version for slot in slots) or len(recorder.draws) > draws:
        raise UnsupportedError("an autograd.Function whose backward pass has side effects")
    steps = live_steps(recorder.steps[start:], gradients)
    del recorder.steps[start:]
    defined = {*cotangents, *(x for step in steps for x in step.results)}
    used = [*(x for step in steps for x in step.operands), *gradients]
    captures = [x for x in dict.fromkeys(used) if x not in defined]
    body = Step("backward", {"steps": steps, "given": [*captures, *cotangents]}, gradients)
    return {"captures": captures, "backward": body}


def _fit(gradient: Any, argument: Any) -> Any:
    """Autograd sums and converts what a backward pass returns."""
    if gradient is None:
        return torch.zeros_like(argument)
    return gradient.sum_to_size(argument.shape).to(argument.dtype)
