"""Enzyme as a tool for GradBench, for comparison: the gradients of primals.h, through enzyme-ad."""

from pathlib import Path

import jax
import jax.numpy as jnp
from enzyme_ad.jax import cpp_call

from protocol import measure, serve

GMM_NAMES = "alpha", "mu", "q", "l"
CALLS = {
    "gmm": "gmm<{d}, {k}>(alpha, mu, q, l, x, {n}, {m}, {gamma})",
    "llsq": "llsq(x, {size}, {n})",
    "lse": "lse(x, {size})",
    "ode": "ode(x, {size}, {s})",
}


def evaluate(call, function, given):
    names = (*GMM_NAMES, "x") if "alpha" in given else ("x",)
    arrays = [jnp.array(given[name], float) for name in names]
    parameters = ", ".join(f"const auto &{name}In" for name in names)
    pointers = "".join(f"auto {name} = (const double *)&{name}In;" for name in names)
    source = f"""{Path(__file__).with_name("primals.h").read_text()}
        void f(auto &out, {parameters}) {{
          {pointers} *(double *)&out = {call.format(size=arrays[-1].size, **given)};
        }}"""

    def primal(*arrays):
        options = "-std=c++20", "-O3", "-target-cpu", "x86-64-v4"
        shapes = [jax.core.ShapedArray([1], float)]
        return cpp_call(*arrays, out_shapes=shapes, source=source, fn="f", argv=options)[0][0]

    gradient = jax.jit(jax.grad(primal, (0, 1, 2, 3) if len(names) > 1 else 0))
    gradient(*arrays)
    result, timings = measure(lambda: jax.block_until_ready(gradient(*arrays)), given)
    result = dict(zip(GMM_NAMES, result, strict=True)) if len(names) > 1 else result
    return jax.tree.map(lambda x: x.tolist(), result), timings


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    serve("enzyme", CALLS.__getitem__, evaluate)
