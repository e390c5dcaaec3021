"""Saves the gradient of a Kalman filter's likelihood for C. `fit.c` has the commands to run."""

import sys

import numpy as np

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import lax

# A point in the plane has a position and a velocity. Only the position is measured.
MOTION = np.eye(4) + np.eye(4, k=2)
MEASURED = np.eye(2, 4)


def surprise(noise, positions):
    """Minus the mean log-likelihood, given the logarithms of the two standard deviations."""
    kicks = jnp.exp(2 * noise["kick"]) * np.diag([0.0, 0, 1, 1])
    errors = jnp.exp(2 * noise["sensor"]) * np.eye(2)

    def step(belief, position):
        mean, covariance = MOTION @ belief[0], MOTION @ belief[1] @ MOTION.T + kicks
        miss, spread = position - MEASURED @ mean, MEASURED @ covariance @ MEASURED.T + errors
        gain = jnp.linalg.solve(spread, MEASURED @ covariance).T
        term = miss @ jnp.linalg.solve(spread, miss) + jnp.linalg.slogdet(spread).logabsdet
        return (mean + gain @ miss, covariance - gain @ spread @ gain.T), term / 2

    return lax.scan(step, (jnp.zeros(4), jnp.eye(4)), positions)[1].mean()


if __name__ == "__main__":
    gradient = ad.jit(ad.value_and_grad(surprise), dynamic_axes=(None, 0))
    gradient.lower({"kick": 0.0, "sensor": 0.0}, np.zeros((2, 2))).save(sys.argv[1])
