"""The loss of a stacked LSTM whose weight matrices are diagonal."""

import numpy as np

import mlir_ad as ad
import mlir_ad.numpy as jnp
from evals import Task, floats
from mlir_ad import lax


def loss(layers, extra, state, sequence):
    input_weight, output_weight, output_bias = extra

    def step(state, x):
        following = []
        for (weights, biases), (hidden, cell) in zip(layers, state, strict=True):
            forget, admit, emit, change = (
                w * y + b for w, y, b in zip(weights, [x, hidden] * 2, biases, strict=True)
            )
            cell = cell * ad.nn.sigmoid(forget) + ad.nn.sigmoid(admit) * jnp.tanh(change)
            x = ad.nn.sigmoid(emit) * jnp.tanh(cell)
            following.append((x, cell))
        return following, x

    _, outputs = lax.scan(step, [tuple(layer) for layer in state], sequence[:-1] * input_weight)
    scores = outputs * output_weight + output_bias
    normalizer = jnp.log(jnp.sum(jnp.exp(scores), axis=1, keepdims=True) + 2)
    return -jnp.mean(sequence[1:] * (scores - normalizer))


def arguments(given):
    main, extra, state, sequence = floats(given, "main_params", "extra_params", "state", "sequence")
    width = sequence.shape[1]
    return main.reshape(-1, 2, 4, width), extra, state.reshape(-1, 2, width), sequence


def objective(given):
    return Task(loss, *arguments(given))


def jacobian(given):
    return Task(ad.grad(loss, (0, 1)), *arguments(given), encode=lambda g: np.concatenate(g, None))
