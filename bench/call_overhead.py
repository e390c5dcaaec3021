"""Times a `jit` call on two small arrays, and an eager gradient of 100 ops, beside JAX."""

import importlib.util
import timeit

import numpy as np

import mlir_ad


def best_seconds(call, number):
    call()
    return min(timeit.repeat(call, number=number, repeat=15)) / number


def measure(library, convert):
    xp = library.numpy
    x, y = convert(np.linspace(0, 1, 8)), convert(np.ones(8))
    fused = library.jit(lambda a, b: a * b + a)

    def chain(a):
        for _ in range(33):
            a = xp.sin(a) * y + a
        return xp.sum(a)

    gradient = library.grad(chain)
    return {
        "jit call": best_seconds(lambda: fused(x, y), 10_000),
        "eager grad": best_seconds(lambda: gradient(x).block_until_ready(), 5),
    }


def main():
    ours, theirs = measure(mlir_ad, np.asarray), {}
    if importlib.util.find_spec("jax"):
        import jax

        jax.config.update("jax_enable_x64", True)
        jax.config.update("jax_cpu_enable_async_dispatch", False)  # faster for one call at a time
        theirs = measure(jax, jax.device_put)
    for name, seconds in ours.items():
        line = f"{name:10} {seconds * 1e6:10.2f} us"
        if theirs:
            line += f"   JAX {theirs[name] * 1e6:10.2f} us   {theirs[name] / seconds:5.1f}x"
        print(line)


if __name__ == "__main__":
    main()
