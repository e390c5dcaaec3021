"""Fits the rates of a predator-prey model through an adaptive solver of Diffrax."""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import minimize

import mlir_ad.jax

jax.config.update("jax_enable_x64", True)
START, TIMES = np.array([2.0, 1.0]), np.linspace(0, 8, 40)


def field(t, y, rates):
    prey, predators = y
    meetings = prey * predators
    return rates[0] * prey - rates[1] * meetings, rates[2] * meetings - rates[3] * predators


def loss(log_rates, seen):
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(lambda *args: jnp.stack(field(*args))),
        diffrax.Tsit5(),
        t0=TIMES[0],
        t1=TIMES[-1],
        dt0=0.05,
        y0=START,
        args=jnp.exp(log_rates),
        saveat=diffrax.SaveAt(ts=TIMES),
        stepsize_controller=diffrax.PIDController(rtol=1e-7, atol=1e-9),
    )
    return jnp.mean((solution.ys - seen) ** 2)


def main():
    rates = [1.1, 0.9, 0.6, 1.2]
    seen = solve_ivp(field, TIMES[[0, -1]], START, t_eval=TIMES, args=(rates,), rtol=1e-9).y.T
    step = mlir_ad.jax.value_and_grad(loss)  # was jax.jit(jax.value_and_grad(loss))
    fit = minimize(step, np.zeros(4), (seen,), jac=True)
    print("fitted rates:", np.exp(fit.x).round(4))
    print("true rates:  ", np.array(rates))


if __name__ == "__main__":
    main()
