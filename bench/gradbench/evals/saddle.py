"""A saddle point, by gradient descent on the result of gradient ascent."""

import mlir_ad.numpy as jnp
from evals import Task, floats
from evals.descent import argmax, argmin


def payoff(x, y):
    return x @ x - y @ y


def variant(outer, inner):
    def saddle_point(start):
        def best_reply(x, mode):
            return argmax(lambda y: payoff(x, y), start, mode)

        x = argmin(lambda x: payoff(x, best_reply(x, inner)), start, outer)
        return jnp.append(x, best_reply(x, outer))

    return lambda given: Task(saddle_point, *floats(given, "start"))


ff, fr, rf, rr = (variant(outer, inner) for outer in "fr" for inner in "fr")
