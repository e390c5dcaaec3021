"""Trains a network data-parallel on Dask. Each worker compiles the gradient for its own CPU."""

import argparse
import contextlib

import numpy as np
from distributed import Client, LocalCluster

import mlir_ad as ad
import mlir_ad.numpy as jnp

FEATURES, WIDTH, SHARDS, SHARD_SIZE = 8, 32, 4, 2048


def make_shard(seed):
    """A task, so that Dask can make a shard again when its worker dies."""
    x = np.random.default_rng(seed).standard_normal((SHARD_SIZE, FEATURES))
    return x, np.sin(x[:, 0]) + x[:, 1] * x[:, 2]


def loss(parameters, shard):
    (hidden, bias, output), (x, y) = parameters, shard
    return jnp.mean((jnp.tanh(x @ hidden + bias) @ output - y) ** 2)


def initialize():
    rng = np.random.default_rng(SHARDS)
    return [0.3 * rng.standard_normal(shape) for shape in [(FEATURES, WIDTH), WIDTH, WIDTH]]


def compile_gradient():
    """Once it is traced, the function pickles with its IR."""
    return ad.jit(ad.value_and_grad(loss)).lower(initialize(), make_shard(0)).compile()


def train(evaluate_shards, steps):
    """Yields the loss and the parameters of each step."""
    parameters = initialize()
    for _ in range(steps):
        value, gradient = ad.tree.map(
            lambda *parts: sum(parts) / SHARDS, *evaluate_shards(parameters)
        )
        parameters = ad.tree.map(lambda p, g: p - 0.1 * g, parameters, gradient)
        yield value, parameters


def evaluate_on(client):
    # As the result of a task the function stays on each worker, and so is compiled once there.
    compiled = compile_gradient()
    gradient = client.submit(lambda: compiled)
    shards = client.map(make_shard, range(SHARDS))

    def evaluate_shards(parameters):
        tasks = [
            client.submit(lambda f, x: f(parameters, x), gradient, x, pure=False) for x in shards
        ]
        return client.gather(tasks)

    return evaluate_shards


def local_cluster():
    return LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address=None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scheduler", help="its address; by default, a cluster on this machine")
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_args()
    cluster = contextlib.nullcontext(options.scheduler) if options.scheduler else local_cluster()
    with cluster as scheduler, Client(scheduler) as client:
        for step, (value, _) in enumerate(train(evaluate_on(client), options.steps), 1):
            if step == 1 or step % 20 == 0:
                print(f"step {step}: loss {value:.4f}")


if __name__ == "__main__":
    main()
