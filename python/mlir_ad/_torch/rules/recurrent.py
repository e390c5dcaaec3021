"""One recurrent layer in one direction, as a loop."""

from typing import Any

from mlir_ad import lax, nn, numpy as xp
from mlir_ad._torch.derivatives import detach, with_value
from mlir_ad._torch.storage_order import contract
from mlir_ad._torch.table import Site, rule


def _lstm(row: Any, fed_back: Any, state: list[Any]) -> list[Any]:
    enter, forget, new, leave = xp.split(row + fed_back, 4, 1)
    cell = lax.logistic(forget) * state[1] + lax.logistic(enter) * xp.tanh(new)
    return [lax.logistic(leave) * xp.tanh(cell), cell]


def _gru(row: Any, fed_back: Any, state: list[Any]) -> list[Any]:
    resets, updates, news = zip(xp.split(row, 3, 1), xp.split(fed_back, 3, 1), strict=True)
    new = xp.tanh(news[0] + lax.logistic(resets[0] + resets[1]) * news[1])
    return [new + lax.logistic(updates[0] + updates[1]) * (state[0] - new)]


CELLS = {
    "gru": _gru,
    "lstm": _lstm,
    "rnn_relu": lambda row, fed_back, _: [nn.relu(row + fed_back)],
    "rnn_tanh": lambda row, fed_back, _: [xp.tanh(row + fed_back)],
}


@rule("recurrence")
def _recurrence(
    site: Site,
    kind: str,
    rows: Any,
    state: list[Any],
    weight: Any,
    bias: Any,
    projection: Any,
    reverse: bool,
) -> list[Any]:
    """The hidden state of each step, then the last state. `rows` are the weighted inputs."""

    def step(state: list[Any], given: Any) -> tuple[Any, Any]:
        row, known = given
        product = contract(state[0], weight, "bh,gh->bg")
        product = product if known is None else with_value(product, known)
        hidden, *rest = CELLS[kind](row, product if bias is None else product + bias, state)
        hidden = hidden if projection is None else contract(hidden, projection, "bh,ph->bp")
        return [hidden, *rest], (hidden, product)

    last, (outputs, products) = lax.scan(step, state, (rows, None), reverse=reverse)
    products = site.keep(detach(products))
    if site.translator.is_backward:
        last, (outputs, _) = lax.scan(step, state, (rows, products), reverse=reverse)
    return [outputs, *last]
