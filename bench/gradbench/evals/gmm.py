"""The log posterior of a Gaussian mixture with a Wishart prior."""

import math

import numpy as np
from scipy.special import multigammaln

import mlir_ad as ad
import mlir_ad.numpy as jnp
from evals import Task, floats


def log_posterior(p, x, m, gamma):
    (points, dims), components = x.shape, len(p["alpha"])
    columns, rows = jnp.triu_indices(dims, 1)
    factors = ad.vmap(lambda q, below: jnp.diag(jnp.exp(q)).at[rows, columns].add(below))(
        p["q"], p["l"]
    )
    whitened = jnp.einsum("kij,nkj->nki", factors, x[:, None] - p["mu"])
    scores = p["alpha"] + jnp.sum(p["q"], axis=1) - jnp.sum(whitened**2, axis=-1) / 2
    normalizer = dims / 2 * math.log(2 * math.pi) + ad.nn.logsumexp(p["alpha"])
    likelihood = jnp.sum(ad.nn.logsumexp(scores, axis=1)) - points * normalizer

    freedom = dims + m + 1
    constant = freedom * dims * math.log(gamma / math.sqrt(2)) - multigammaln(freedom / 2, dims)
    prior = components * constant - gamma**2 / 2 * jnp.sum(factors**2) + m * jnp.sum(p["q"])
    return likelihood + prior


def task(function, given):
    p = {name: np.array(given[name], float) for name in ("alpha", "mu", "q", "l")}
    return Task(lambda p, x: function(p, x, given["m"], given["gamma"]), p, *floats(given, "x"))


def objective(given):
    return task(log_posterior, given)


def jacobian(given):
    return task(ad.grad(log_posterior), given)
