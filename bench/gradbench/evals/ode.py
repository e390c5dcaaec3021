"""A chain of linear differential equations, solved by Runge and Kutta's method."""

import mlir_ad as ad
import mlir_ad.numpy as jnp
from evals import Task, floats
from mlir_ad import lax


def solve(x, steps):
    h = 2 / steps

    def slope(y):
        return x * jnp.pad(y[:-1], (1, 0), constant_values=1)

    def step(_, y):
        a = slope(y)
        b = slope(y + h / 2 * a)
        c = slope(y + h / 2 * b)
        return y + h / 6 * (a + 2 * b + 2 * c + slope(y + h * c))

    return lax.fori_loop(0, steps, step, jnp.zeros_like(x))


def primal(given):
    return Task(lambda x: solve(x, given["s"]), *floats(given, "x"))


def gradient(given):
    return Task(ad.grad(lambda x: solve(x, given["s"])[-1]), *floats(given, "x"))
