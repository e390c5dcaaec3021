"""Steers a charged particle to the origin, with derivatives nested through a loop."""

import mlir_ad.numpy as jnp
from evals import Task, floats
from evals.descent import MODES, argmin
from mlir_ad import lax

STEP = 0.1


def miss(w, mode):
    charges = jnp.array([[10, 10 - w[0]], [10, 0]])
    field = MODES[mode](lambda x: jnp.sum(1 / jnp.linalg.norm(x - charges, axis=1)))

    def advance(state):
        x, velocity = state
        return x + STEP * velocity, velocity - STEP * field(x)

    start = jnp.array([0.0, 8.0]), jnp.array([0.75, 0.0])
    x, velocity = lax.while_loop(lambda state: state[0][1] + STEP * state[1][1] > 0, advance, start)
    return (x[0] - x[1] / velocity[1] * velocity[0]) ** 2


def variant(outer, inner):
    def control(w):
        return argmin(lambda w: miss(w, inner), w[None], outer)[0]

    return lambda given: Task(control, *floats(given, "w"))


ff, fr, rf, rr = (variant(outer, inner) for outer in "fr" for inner in "fr")
