"""Gradient descent with an adaptive step, as `particle` and `saddle` prescribe it."""

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import lax

MODES = {"f": ad.jacfwd, "r": ad.grad}
TOLERANCE = 1e-5


def argmin(f, x, mode):
    gradient = MODES[mode](f)

    def proceeds(state):
        _, _, slope, rate, _ = state
        return jnp.linalg.norm(slope) * jnp.minimum(rate, 1) > TOLERANCE

    def step(state):
        x, value, slope, rate, streak = state
        candidate = x - rate * slope
        lower = f(candidate)

        def accept():
            return (
                candidate,
                lower,
                gradient(candidate),
                jnp.where(streak == 9, 2 * rate, rate),
                (streak + 1) % 10,
            )

        return lax.cond(lower < value, accept, lambda: (x, value, slope, rate / 2, 0))

    return lax.while_loop(proceeds, step, (x, f(x), gradient(x), 1e-5, 0))[0]


def argmax(f, x, mode):
    return argmin(lambda x: -f(x), x, mode)
