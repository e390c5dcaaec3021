"""Differentiates the fixed point of a network, and not the iterations that find it."""

import numpy as np

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import lax

WEIGHTS = 0.25 * np.random.default_rng(0).standard_normal((4, 4))


def iterate(f, z):
    return lax.while_loop(lambda z: jnp.max(jnp.abs(f(z))) > 1e-14, lambda z: z + f(z), z)


def solve_linear(g, y):
    return jnp.linalg.solve(ad.jacfwd(g)(jnp.zeros_like(y)), y)


@ad.jit
def energy(x):
    z = lax.custom_root(
        lambda z: jnp.tanh(WEIGHTS @ z + x) - z, jnp.zeros(4), iterate, solve_linear
    )
    return z @ z


def main():
    x = np.array([0.5, -0.2, 0.1, 0.8])
    slopes = [(energy(x + h) - energy(x - h)) / 2e-5 for h in 1e-5 * np.eye(4)]
    print("implicit:   ", *(f"{slope:.6f}" for slope in ad.grad(energy)(x)))
    print("differences:", *(f"{slope:.6f}" for slope in slopes))


if __name__ == "__main__":
    main()
