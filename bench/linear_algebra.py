"""Factorizations, transforms, sorts and mapped control flow, as losses for run.py:

python bench/run.py --workloads bench/linear_algebra.py --systems mlir_ad,jax,jax_one_core
"""

import functools
import importlib

import numpy as np


def module(xp, name=""):
    """The same module of JAX or of mlir_ad."""
    return importlib.import_module(xp.__name__.partition(".")[0] + name)


def sized(workload, *sizes):
    named = functools.partial(workload, sizes=sizes)
    named.__name__ = f"{workload.__name__}_{'x'.join(map(str, sizes))}"
    return named


def definite(rng, *sizes):
    """Its eigenvalues lie apart, so that the slopes of its vectors are well conditioned."""
    q = np.linalg.qr(rng.normal(size=(*sizes, sizes[-1])))[0]
    return q * np.linspace(1, 5, sizes[-1]) @ q.mT


def kalman_likelihood(xp, lax, params, observations):
    linalg = module(xp, ".scipy.linalg")
    a, c, q, r = params

    def step(belief, y):
        mean, cov = a @ belief[0], a @ belief[1] @ a.T + xp.diag(xp.exp(q))
        s = c @ cov @ c.T + xp.diag(xp.exp(r))
        low, error = xp.linalg.cholesky(s), y - c @ mean
        gain = linalg.cho_solve((low, True), c @ cov).T
        white = linalg.solve_triangular(low, error, lower=True)
        surprise = 0.5 * white @ white + xp.log(xp.diag(low)).sum()
        return (mean + gain @ error, cov - gain @ s @ gain.T), surprise

    return lax.scan(step, (xp.zeros(len(a)), xp.eye(len(a))), observations)[1].sum()


def kalman_model(rng, states, outputs):
    a = 0.9 * np.linalg.qr(rng.normal(size=(states, states)))[0]
    return [a, rng.normal(size=(outputs, states)), np.full(states, -1.0), np.full(outputs, 0.1)]


def kalman(xp, lax, rng, sizes):
    def loss(p, observations):
        return kalman_likelihood(xp, lax, p, observations)

    return loss, kalman_model(rng, *sizes), (rng.normal(size=(500, sizes[1])),)


def kalman_batch(xp, lax, rng, sizes):
    """Each filter has a model of its own."""

    def loss(p, observations):
        return module(xp).vmap(functools.partial(kalman_likelihood, xp, lax))(p, observations).sum()

    models = [kalman_model(rng, *sizes[1:]) for _ in range(sizes[0])]
    params = [np.stack(each) for each in zip(*models, strict=True)]
    return loss, params, (rng.normal(size=(sizes[0], 100, sizes[2])),)


def ilqr(xp, lax, rng, states=4, controls=2, steps=100):
    """The backward sweep of iLQR along a trajectory, and the rollout of its gains."""

    def loss(p, start):
        a, b = p

        def backward(cost, step):
            a, b = step
            gain = xp.linalg.solve(xp.eye(controls) + b.T @ cost @ b, b.T @ cost @ a)
            return xp.eye(states) + a.T @ cost @ (a - b @ gain), gain

        def forward(x, step):
            a, b, gain = step
            return a @ xp.sin(x) - b @ (gain @ x), x @ x

        gains = lax.scan(backward, xp.eye(states), (a, b), reverse=True)[1]
        return lax.scan(forward, start, (a, b, gains))[1].sum()

    a = np.eye(states) + 0.1 * rng.normal(size=(steps, states, states))
    return loss, [a, 0.1 * rng.normal(size=(steps, states, controls))], (rng.normal(size=states),)


def solve(xp, lax, rng, sizes):
    def loss(p):
        return xp.sum(xp.linalg.solve(*p) ** 2)

    return loss, [definite(rng, *sizes), rng.normal(size=(*sizes, 1))], ()


def shared_solve(xp, lax, rng, sizes):
    def loss(p):
        return xp.sum(module(xp).vmap(xp.linalg.solve, (None, 0))(*p) ** 2)

    return loss, [definite(rng, sizes[1]), rng.normal(size=sizes)], ()


def of_matrices(function):
    def workload(xp, lax, rng, sizes):
        def loss(p, weights):
            return xp.sum(function(xp, p[0]) * weights)

        return loss, [definite(rng, *sizes)], (rng.normal(size=(*sizes, sizes[-1])),)

    workload.__name__ = function.__name__
    return workload


@of_matrices
def cholesky(xp, a):
    return xp.linalg.cholesky(a)


@of_matrices
def inv(xp, a):
    return xp.linalg.inv(a)


@of_matrices
def qr(xp, a):
    q, r = xp.linalg.qr(a)
    return q + r


@of_matrices
def eigh(xp, a):
    values, vectors = xp.linalg.eigh(a)
    return vectors**2 * values[..., None, :]


@of_matrices
def svd(xp, a):
    u, s, vh = xp.linalg.svd(a, full_matrices=False)
    return u * vh.mT * s[..., None, :]


def power(xp, z):
    return xp.real(z) ** 2 + xp.imag(z) ** 2


def complex_normal(rng, *sizes):
    return rng.normal(size=sizes) + 1j * rng.normal(size=sizes)


def of_signals(transform, is_complex):
    def workload(xp, lax, rng, sizes):
        def loss(p, weights):
            spectrum = getattr(xp.fft, transform)(p[0])
            return xp.sum(power(xp, spectrum) * weights[: spectrum.shape[-1]])

        x = complex_normal(rng, *sizes) if is_complex else rng.normal(size=sizes)
        return loss, [x], (rng.uniform(size=sizes[-1]),)

    workload.__name__ = transform
    return workload


fft, fft2, rfft = of_signals("fft", True), of_signals("fft2", True), of_signals("rfft", False)


def sort(xp, lax, rng, sizes):
    def loss(p, weights):
        return xp.sum(xp.sort(p[0]) * weights)

    return loss, [rng.normal(size=sizes)], (rng.uniform(size=sizes[-1]),)


def top_5(xp, lax, rng, sizes):
    def loss(p):
        return xp.sum(lax.top_k(p[0], 5)[0] ** 2)

    return loss, [rng.normal(size=sizes).astype(np.float32)], ()


def complex_product(xp, lax, rng, sizes):
    def loss(p):
        return xp.sum(power(xp, p[0] @ p[1]))

    return loss, [*complex_normal(rng, 2, *sizes, *sizes)], ()


def normal_numbers(xp, lax, rng, sizes):
    random = module(xp, ".random")

    def loss(p, seed):
        return xp.sum((p[0] + random.normal(random.key(seed), sizes)) ** 2)

    return loss, [rng.normal(size=sizes[-1])], (np.int32(7),)


def mapped_branch(xp, lax, rng, sizes):
    def loss(p):
        return module(xp).vmap(lambda x: lax.cond(x > 0, xp.sin, xp.exp, x))(p[0]).sum()

    return loss, [rng.normal(size=sizes)], ()


BATCHES = [(5000, 3), (5000, 6), (2000, 8)]
SIDES = [30, 100, 300, 1000]
CLASSES = {
    "batches": [sized(w, *s) for w in (solve, cholesky, inv, qr, eigh, svd) for s in BATCHES],
    "filters": [sized(kalman, 4, 2), sized(kalman, 8, 4), sized(kalman_batch, 64, 4, 2), ilqr],
    "large": [
        *(sized(w, n) for w in (solve, cholesky, inv, qr, eigh, svd) for n in SIDES),
        sized(shared_solve, 500, 100),
    ],
    "fft": [
        *(sized(fft, *sizes) for sizes in ([1000], [65536], [100_003], [256, 1024])),
        sized(rfft, 64, 4096),
        sized(fft2, 256, 256),
    ],
    "sorts": [
        *(sized(sort, *sizes) for sizes in ([1000], [1_000_000], [500, 200])),
        *(sized(top_5, *sizes) for sizes in ([1000], [256, 1000])),
    ],
    "others": [
        *(sized(complex_product, n) for n in (30, 256, 1000)),
        sized(normal_numbers, 1000, 1000),
        sized(mapped_branch, 200_000),
    ],
}
