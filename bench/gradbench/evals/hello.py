"""A square and its derivative."""

import mlir_ad as ad
import mlir_ad.numpy as jnp
from evals import Task


def square(x):
    return Task(jnp.square, float(x))


def double(x):
    return Task(ad.grad(jnp.square), float(x))
