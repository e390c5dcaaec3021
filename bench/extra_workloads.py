"""Three losses of other kinds than those in workloads.py: run.py --workloads extra_workloads.py"""

import numpy as np

from workloads import logsumexp, normal, weights


def contrastive(xp, lax, rng, batch=256, features=200, width=96):
    def embed(x, w):
        z = xp.tanh(x @ w)
        return z / xp.sqrt(xp.sum(z * z, axis=-1, keepdims=True))

    def loss(p, images, texts):
        a, b = embed(images, p[0]), embed(texts, p[1])
        return xp.mean(logsumexp(xp, 10 * (a @ b.T))) - 10 * xp.mean(xp.sum(a * b, axis=-1))

    return loss, weights(rng, *[(features, width)] * 2), tuple(normal(rng, 2, batch, features))


def denoising(xp, lax, rng, side=600):
    def loss(p, noisy):
        u = p[0]
        down, right = u[1:, :-1] - u[:-1, :-1], u[:-1, 1:] - u[:-1, :-1]
        variation = xp.sum(xp.sqrt(down * down + right * right + 1e-3))
        return xp.sum((u - noisy) ** 2) + 0.1 * variation

    return loss, [normal(rng, side, side)], (normal(rng, side, side),)


def hidden_markov(xp, lax, rng, steps=200, states=24):
    def loss(p, observed):
        transitions = p[0] - logsumexp(xp, p[0])

        def step(belief, seen):
            arriving = logsumexp(xp, transitions.T + belief)[:, 0]
            return arriving - 0.5 * (seen - p[1]) ** 2, None

        return -xp.sum(logsumexp(xp, lax.scan(step, p[2], observed)[0]))

    shapes = (states, states), (states,), (states,)
    return loss, weights(rng, *shapes, dtype=np.float64), (rng.standard_normal(steps),)


CLASSES = {"dense": [contrastive], "fused": [denoising], "loops": [hidden_markov]}
