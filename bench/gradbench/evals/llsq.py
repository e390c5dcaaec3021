"""The squared error of a polynomial that fits the sign function."""

import mlir_ad as ad
import mlir_ad.numpy as jnp
from evals import Task, floats


def error(x, n):
    t = -1 + jnp.arange(n) * 2 / (n - 1)
    return jnp.sum((jnp.sign(t) - jnp.polyval(x[::-1], t)) ** 2) / 2


def primal(given):
    return Task(lambda x: error(x, given["n"]), *floats(given, "x"))


def gradient(given):
    return Task(lambda x: ad.grad(error)(x, given["n"]), *floats(given, "x"))
