"""Trains a classifier on Fashion-MNIST, from Debian's package dataset-fashion-mnist."""

import argparse
import gzip
import itertools
import math
import time
from pathlib import Path

import numpy as np
from tqdm import tqdm

import mlir_ad as ad
import mlir_ad.numpy as jnp

LAYER_SIZES = 784, 256, 128, 10


def read_idx(path):
    data = gzip.decompress(path.read_bytes())
    shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def load(folder, part):
    images = read_idx(folder / f"{part}-images-idx3-ubyte.gz")
    return images.reshape(len(images), -1), read_idx(folder / f"{part}-labels-idx1-ubyte.gz")


def initialize(rng):
    return [
        (rng.standard_normal((m, n), np.float32) * math.sqrt(2 / m), np.zeros(n, np.float32))
        for m, n in itertools.pairwise(LAYER_SIZES)
    ]


def logits(layers, images):
    x = images.astype(jnp.float32) * (1 / 128) - 0.5
    for weights, bias in layers[:-1]:
        x = ad.nn.relu(x @ weights + bias)
    weights, bias = layers[-1]
    return x @ weights + bias


def loss(layers, images, labels):
    log_probabilities = ad.nn.log_softmax(logits(layers, images))
    return -jnp.mean(jnp.take_along_axis(log_probabilities, labels[:, None], axis=1))


@ad.jit
def train_step(layers, velocity, images, labels, rate):
    value, gradient = ad.value_and_grad(loss)(layers, images, labels)
    velocity = ad.tree.map(lambda v, g: 0.9 * v + g, velocity, gradient)
    return ad.tree.map(lambda p, v: p - rate * v, layers, velocity), velocity, value


@ad.jit
def accuracy(layers, images, labels):
    return jnp.mean(jnp.argmax(logits(layers, images), axis=1) == labels)


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--epochs", type=positive, default=6)
    parser.add_argument("--batch-size", type=positive, default=128)
    options = parser.parse_args()
    try:
        (images, labels), test_set = load(options.data, "train"), load(options.data, "t10k")
    except OSError as error:
        parser.error(f"{error}. Install dataset-fashion-mnist, or pass --data.")

    rng = np.random.default_rng(0)
    layers = initialize(rng)
    velocity = ad.tree.map(np.zeros_like, layers)
    size = min(options.batch_size, len(images))
    orders = [rng.permutation(len(images))[len(images) % size :] for _ in range(options.epochs)]
    batches = np.concatenate(orders).reshape(-1, size)

    start = time.perf_counter()
    train_step.lower(layers, velocity, images[:size], labels[:size], 0.0).compile()
    print(f"compiled in {time.perf_counter() - start:.2f} s")

    start = time.perf_counter()
    progress = tqdm(batches, unit="batch")
    for step, batch in enumerate(progress):
        rate = 0.05 * min((step + 1) / 50, 1 - step / len(batches))
        layers, velocity, value = train_step(layers, velocity, images[batch], labels[batch], rate)
        if step % 100 == 0:
            progress.set_postfix(loss=f"{value:.3f}", refresh=False)
    print(f"{batches.size / (time.perf_counter() - start):,.0f} images a second")
    print(f"test accuracy: {accuracy(layers, *test_set):.2%}")


if __name__ == "__main__":
    main()
