"""Trains a small character-level transformer with Adam, and samples from it."""

import argparse
import functools
import math
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from tqdm import trange

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import lax, nn, random

LAYERS, WIDTH, HEADS, CONTEXT, BATCH = 2, 64, 4, 64, 16


def initialize(key, characters):
    shapes = {
        "embedding": (characters, WIDTH),
        "position": (CONTEXT, WIDTH),
        "readout": (WIDTH, characters),
        "attend": (LAYERS, WIDTH, 3 * WIDTH),
        "mix": (LAYERS, WIDTH, WIDTH),
        "expand": (LAYERS, WIDTH, 4 * WIDTH),
        "contract": (LAYERS, 4 * WIDTH, WIDTH),
    }
    keys = dict(zip(shapes, random.split(key, len(shapes)), strict=True))
    return {name: 0.05 * random.normal(keys[name], s, jnp.float32) for name, s in shapes.items()}


def attention(x, weights):
    parts = jnp.split(x @ weights, 3, axis=-1)
    queries, keys, values = (part.reshape(*x.shape[:-1], HEADS, -1) for part in parts)
    scores = jnp.einsum("...qhd,...khd->...hqk", queries, keys) / math.sqrt(WIDTH // HEADS)
    shares = nn.softmax(scores, where=jnp.tri(CONTEXT, dtype=bool))
    return jnp.einsum("...hqk,...khd->...qhd", shares, values).reshape(x.shape)


def logits(p, tokens):
    x = p["embedding"][tokens] + p["position"]
    for layer in range(LAYERS):
        x += attention(nn.standardize(x), p["attend"][layer]) @ p["mix"][layer]
        x += nn.gelu(nn.standardize(x) @ p["expand"][layer]) @ p["contract"][layer]
    return nn.standardize(x) @ p["readout"]


def loss(p, windows):
    log_probabilities = nn.log_softmax(logits(p, windows[:, :-1]))
    return -jnp.mean(jnp.take_along_axis(log_probabilities, windows[:, 1:, None], axis=-1))


@ad.jit
def adam_step(p, means, squares, windows, step):
    value, gradient = ad.value_and_grad(loss)(p, windows)
    means = ad.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, gradient)
    squares = ad.tree.map(lambda s, g: 0.99 * s + 0.01 * g * g, squares, gradient)
    rate = 3e-3 * jnp.sqrt(1 - 0.99**step) / (1 - 0.9**step)
    p = ad.tree.map(lambda x, m, s: x - rate * m / (jnp.sqrt(s) + 1e-8), p, means, squares)
    return p, means, squares, value


@functools.partial(ad.jit, static_argnames="length")
def sample(p, prompt, key, length):
    def extend(window, key):
        token = random.categorical(key, logits(p, window)[-1] / 0.7)
        return jnp.append(window[1:], token), token

    return lax.scan(extend, prompt, random.split(key, length))[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, help="by default, Python's language reference")
    parser.add_argument("--steps", type=int, default=3000)
    options = parser.parse_args()
    text = options.text.read_text("utf-8") if options.text else "".join(topics.values())
    if len(text) < 20 * CONTEXT:
        parser.error(f"the text needs at least {20 * CONTEXT} characters")
    alphabet, tokens = np.unique(list(text), return_inverse=True)
    train, held_out = np.split(tokens, [len(tokens) * 9 // 10])
    rng = np.random.default_rng(0)

    def draw(part, count):
        return part[rng.integers(len(part) - CONTEXT, size=(count, 1)) + np.arange(CONTEXT + 1)]

    p = initialize(random.key(0), len(alphabet))
    means = squares = ad.tree.map(jnp.zeros_like, p)
    test_loss = functools.partial(ad.jit(loss), windows=draw(held_out, 64))
    print(f"held-out loss before: {test_loss(p):.3f}")
    for step in (progress := trange(1, options.steps + 1)):
        p, means, squares, value = adam_step(p, means, squares, draw(train, BATCH), step)
        progress.set_postfix(loss=f"{value:.3f}", refresh=False)
    print(f"held-out loss after: {test_loss(p):.3f}")
    print("".join(alphabet[sample(p, train[:CONTEXT], random.key(1), length=300)]))


if __name__ == "__main__":
    main()
