"""Solves a complementarity problem by a semismooth Newton method, from a start on its kinks.

The problem is to find x >= 0 with F(x) >= 0 and x . F(x) = 0, which is min(x, F(x)) = 0. Here x is
the height of a stiffening string above a floor, and F the force that the floor exerts on it.
"""

import numpy as np

import mlir_ad as ad
import mlir_ad.numpy as jnp

LOAD = np.array([3.0, 0.0, -4.0, -4.0, 0.0, 1.0, 0.0, 2.0])


def residual(x):
    padded = jnp.pad(x, 1)
    force = 2 * x - padded[:-2] - padded[2:] + 0.1 * x**3 - LOAD
    return jnp.minimum(x, force)


def main():
    find_kinks, jacobian = ad.find_kinks(residual), ad.limiting_jacobian(residual)
    x = np.zeros(len(LOAD))
    print(f"starts on {len(find_kinks(x))} kinks")
    print(f"with {len(ad.clarke_jacobian(residual)(x))} limiting Jacobians")
    for step in range(1, 30):
        # On a kink, take the side where x exceeds the force, so that the string may lift off.
        signs = dict.fromkeys(find_kinks(x), 1)
        x = x - np.linalg.solve(jacobian(x, signs), residual(x))
        size = np.linalg.norm(residual(x))
        print(f"step {step}: {size:.1e}")
        if size < 1e-12:
            break
    print("heights:", np.round(x, 4))
    print(f"final residual: {size:.1e}")


if __name__ == "__main__":
    main()
