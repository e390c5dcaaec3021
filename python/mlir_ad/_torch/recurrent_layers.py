"""Records `nn.LSTM`, `nn.GRU` and `nn.RNN` as loops.

PyTorch's own decompositions unroll them, and leave out the dropout between layers.
"""

from collections.abc import Sequence
from typing import Any

import torch

from mlir_ad._torch.aliases import Slot
from mlir_ad._torch.errors import UnsupportedError
from mlir_ad._torch.program import map_leaves
from mlir_ad._torch.recording import Recorder, tensors_in, variable_like


class _Results(torch.autograd.Function):
    """Fake results of one recurrence, which require grad if an operand does."""

    @staticmethod
    def forward(ctx: Any, shapes: Sequence[Any], *operands: Any) -> tuple[Any, ...]:
        return tuple(operands[0].new_empty(shape) for shape in shapes)


def _recur(recorder: Recorder, **arguments: Any) -> Any:
    rows, state = arguments["rows"], arguments["state"]
    shapes = [(rows.shape[0], *state[0].shape), *(x.shape for x in state)]
    results = _Results.apply(shapes, rows, *tensors_in([arguments]))
    operands = map_leaves(recorder.operand, arguments)
    values = recorder.add_step("recurrence", operands, [*map(variable_like, results)])
    for tensor, value in zip(results, values, strict=True):
        recorder.bind(tensor, Slot(value))
    return results


def record_recurrent_layers(recorder: Recorder, kind: str, x: Any, *args: Any) -> tuple[Any, ...]:
    """The arguments after `kind` are those of `torch.lstm` and its like."""
    if not isinstance(args[2], bool):
        raise UnsupportedError(f"{kind} of a packed sequence")
    start, weights, has_biases, layers, dropout, is_training, is_bidirectional, batch_first = args
    start = start if kind == "lstm" else [start]
    directions = [False, True] if is_bidirectional else [False]
    count = len(weights) // (layers * len(directions))
    x, finals = x.transpose(0, 1) if batch_first else x, []
    for layer in range(layers):
        x, outputs = torch.dropout(x, dropout, is_training and layer > 0), []
        for reverse in directions:
            number = layer * len(directions) + reverse
            first, second, *rest = weights[number * count : (number + 1) * count]
            biases = [rest.pop(0), rest.pop(0)] if has_biases else [None, None]
            output, *final = _recur(
                recorder,
                kind=kind,
                rows=torch.nn.functional.linear(x, first, biases[0]),
                state=[part[number] for part in start],
                weight=second,
                bias=biases[1],
                projection=rest[0] if rest else None,
                reverse=reverse,
            )
            outputs.append(output)
            finals.append(final)
        x = torch.cat(outputs, 2)
    return x.transpose(0, 1) if batch_first else x, *map(torch.stack, zip(*finals, strict=True))
