"""Samples a NumPyro regression with NUTS. Warm-up and all draws are one compiled function."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import NUTS
from tqdm import tqdm

import mlir_ad.jax

WARM_UP, DRAWS, STEPS_PER_UPDATE = 500, 2000, 100


def model(x, y):
    weights = numpyro.sample("weights", dist.Normal(0, 10).expand([x.shape[1]]).to_event(1))
    noise = numpyro.sample("noise", dist.HalfNormal(2.0))
    numpyro.sample("y", dist.Normal(x @ weights, noise), obs=y)


def sample(key, data, bar):
    kernel = NUTS(model)

    def step(state, _):
        state = kernel.sample(state, data, {})
        jax.lax.cond(
            state.i % STEPS_PER_UPDATE == 0,
            lambda: jax.debug.callback(lambda: bar.update(STEPS_PER_UPDATE)),
            lambda: None,
        )
        return state, state.z

    start = kernel.init(key, WARM_UP, model_args=data, model_kwargs={})
    _, chain = jax.lax.scan(step, start, length=WARM_UP + DRAWS)
    draws = jax.tree.map(lambda z: z[WARM_UP:], chain)
    return jax.vmap(kernel.postprocess_fn(data, {}))(draws)


def main():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 3))
    y = x @ [1.5, -2.0, 0.3] + 0.5 * rng.normal(size=400)
    with tqdm(total=WARM_UP + DRAWS) as bar:
        draws = mlir_ad.jax.jit(lambda key, data: sample(key, data, bar))(jax.random.key(0), (x, y))

    # Under so wide a prior, the posterior is that of least squares.
    exact, (squares,), *_ = np.linalg.lstsq(x, y)
    spread = np.sqrt(squares / (len(y) - 3) * np.diag(np.linalg.inv(x.T @ x)))
    print("posterior mean:", draws["weights"].mean(0))
    print("least squares: ", exact.round(7))
    print("posterior deviation:", draws["weights"].std(0))
    print("standard error:     ", spread.round(7))


if __name__ == "__main__":
    main()
