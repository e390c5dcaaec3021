"""Solves Broyden's tridiagonal system of 100,000 unknowns with SciPy and a sparse Jacobian."""

import time

import numpy as np
from scipy.optimize import least_squares

import mlir_ad as ad
import mlir_ad.numpy as jnp


@ad.jit
def residuals(x):
    padded = jnp.pad(x, 1)
    return (3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + 1


def main():
    start, jacobian = time.perf_counter(), ad.sparse_jacobian(residuals)
    guess = np.full(100_000, -1.0)
    print(f"found {jacobian(guess).nnz:,} entries in {time.perf_counter() - start:.2f} s")
    fit = least_squares(residuals, guess, jacobian)
    print(f"{fit.njev} Jacobians: {fit.message}")
    print(f"largest residual: {abs(fit.fun).max():.1e}")


if __name__ == "__main__":
    main()
