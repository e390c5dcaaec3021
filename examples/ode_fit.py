"""Fits the rates of a predator-prey model with SciPy, by differentiating through its solver."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import minimize

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import lax

TRUE_RATES = np.array([1.5, 1.0, 3.0, 1.0])
START = np.array([1.0, 1.0])
INTERVAL, OBSERVATIONS, STEPS_PER_INTERVAL = 0.1, 50, 10


def slope(populations, rates):
    prey, predators = populations
    birth, predation, death, feeding = rates
    return jnp.stack([prey * (birth - predation * predators), predators * (feeding * prey - death)])


def simulate(rates):
    def runge_kutta(_, u, h=INTERVAL / STEPS_PER_INTERVAL):
        a = slope(u, rates)
        b = slope(u + h / 2 * a, rates)
        c = slope(u + h / 2 * b, rates)
        return u + h / 6 * (a + 2 * b + 2 * c + slope(u + h * c, rates))

    def observe(u, _):
        u = lax.fori_loop(0, STEPS_PER_INTERVAL, runge_kutta, u)
        return u, u

    return lax.scan(observe, START, length=OBSERVATIONS)[1]


def misfit(log_rates, observed):
    return jnp.mean((jnp.log(simulate(jnp.exp(log_rates))) - jnp.log(observed)) ** 2)


def measure():
    """Observations with 2% noise, from SciPy's own solver."""
    times = INTERVAL * np.arange(1, OBSERVATIONS + 1)
    exact = solve_ivp(
        lambda _, u: slope(u, TRUE_RATES), (0, times[-1]), START, t_eval=times, rtol=1e-8
    ).y.T
    return exact * np.exp(0.02 * np.random.default_rng(0).standard_normal(exact.shape))


def main():
    objective = ad.jit(ad.value_and_grad(misfit))
    fit = minimize(objective, np.log([1.2, 0.8, 2.5, 0.8]), args=(measure(),), jac=True)
    print(f"{fit.nfev} gradients: {fit.message}")
    print("true rates:  ", *(f"{rate:.3f}" for rate in TRUE_RATES))
    print("fitted rates:", *(f"{rate:.3f}" for rate in np.exp(fit.x)))


if __name__ == "__main__":
    main()
