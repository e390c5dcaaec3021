"""One layer of an LSTM in one direction, as a loop."""

import operator
from typing import Any

from mlir_ad import lax, numpy as xp
from mlir_ad._torch.derivatives import detach, with_value
from mlir_ad._torch.rules.common import apply
from mlir_ad._torch.storage_order import contract, reshape
from mlir_ad._torch.table import Site, rule

_LSTM = 2


@rule("mkldnn_rnn_layer")
def _lstm(site: Site, x: Any, hx_: Any, cx_: Any, reverse: bool, **given: Any) -> list[Any]:
    """`x` has its steps first, whatever `batch_first` says."""
    if given["mode"] != _LSTM or given["batch_sizes"]:
        raise NotImplementedError("it is no LSTM of sequences of one length")
    inputs = contract(x, given["weight0"], "tbi,gi->tbg")
    if given["has_biases"]:
        inputs = apply(operator.add, inputs, given["weight2"] + given["weight3"])
    recurrence = given["weight1"]

    def step(state: Any, rows: Any) -> tuple[Any, Any]:
        (hidden, cell), (row, known) = state, rows
        gates = row + contract(hidden, recurrence, "bh,gh->bg")
        gates = gates if known is None else with_value(gates, known)
        enter, forget, new, leave = xp.split(gates, 4, 1)
        cell = lax.logistic(forget) * cell + lax.logistic(enter) * xp.tanh(new)
        hidden = lax.logistic(leave) * xp.tanh(cell)
        return (hidden, cell), (hidden, gates)

    start = tuple(reshape(state, (x.shape[1], given["hidden_size"])) for state in (hx_, cx_))
    last, (outputs, gates) = lax.scan(step, start, (inputs, None), reverse=reverse)
    # Given the gates, the backward pass need not repeat a product of the forward pass.
    gates = site.keep(detach(gates))
    if site.translator.is_backward:
        last, (outputs, _) = lax.scan(step, start, (inputs, gates), reverse=reverse)
    finals = (
        reshape(state, type.shape) for state, type in zip(last, site.results[1:], strict=False)
    )
    return [outputs, *finals, None][: len(site.results)]
