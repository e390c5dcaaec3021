"""Times a banded Jacobian at two sizes, beside JAX's dense `jacfwd` at the smaller."""

import functools
import importlib.util
import time
import timeit

import numpy as np

import mlir_ad as ad

SIZE = 10_000


def residuals(xp, x):
    padded = xp.pad(x, 1)
    return (3 - 2 * x) * x - xp.sin(padded[:-2]) - 2 * padded[2:] + 1


def report(name, call, repeat=50):
    start = time.perf_counter()
    call()
    first = time.perf_counter() - start
    best = min(timeit.repeat(call, number=1, repeat=repeat))
    print(f"{name:24} first call {first:6.2f} s, then {best * 1e3:9.3f} ms")


def main():
    jacobian = ad.sparse_jacobian(functools.partial(residuals, ad.numpy))
    for size in (SIZE, 10 * SIZE):
        report(f"sparse, n = {size:,}", functools.partial(jacobian, np.linspace(-1, 0, size)))
    if importlib.util.find_spec("jax"):
        import jax

        jax.config.update("jax_enable_x64", True)
        dense = jax.jit(jax.jacfwd(functools.partial(residuals, jax.numpy)))
        x = jax.numpy.linspace(-1, 0, SIZE)
        report(f"JAX dense, n = {SIZE:,}", lambda: dense(x).block_until_ready(), repeat=5)


if __name__ == "__main__":
    main()
