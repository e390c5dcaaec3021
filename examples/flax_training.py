"""Trains a Flax network with Optax to tell three spirals apart."""

import flax.linen as nn
import jax
import numpy as np
import optax

import mlir_ad.jax

CLASSES, STEPS = 3, 1500


class Network(nn.Module):
    @nn.compact
    def __call__(self, x, is_training):
        for _ in range(2):
            x = nn.gelu(nn.LayerNorm()(nn.Dense(64)(x)))
            x = nn.Dropout(0.05, deterministic=not is_training)(x)
        return nn.Dense(CLASSES)(x)


network, optimizer = Network(), optax.adamw(optax.cosine_decay_schedule(1e-2, STEPS))


def loss(params, key, x, labels):
    logits = network.apply(params, x, True, rngs={"dropout": key})
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


@mlir_ad.jax.jit
def train_step(params, state, key, x, labels):
    key, dropout = jax.random.split(key)
    gradient = mlir_ad.jax.grad(loss)(params, dropout, x, labels)
    updates, state = optimizer.update(gradient, state, params)
    return optax.apply_updates(params, updates), state, key


def spirals(rng, count):
    labels, radius = rng.integers(CLASSES, size=count), rng.uniform(0.1, 1, count)
    angle = 5 * radius + 2 * np.pi * labels / CLASSES + 0.2 * rng.normal(size=count)
    return radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], 1), labels


def main():
    rng, key = np.random.default_rng(0), jax.random.key(0)
    params = mlir_ad.jax.jit(network.init, static_argnums=2)(key, np.zeros((1, 2)), False)
    state = mlir_ad.jax.jit(optimizer.init)(params)
    for _ in range(STEPS):
        params, state, key = train_step(params, state, key, *spirals(rng, 128))
    x, labels = spirals(rng, 2000)
    logits = mlir_ad.jax.jit(network.apply, static_argnums=2)(params, x, False)
    print(f"test accuracy: {100 * np.mean(np.argmax(logits, 1) == labels):.1f}%")


if __name__ == "__main__":
    main()
