"""Programs on JAX's libraries: the examples, and what those libraries ask of a compiler."""

import equinox as eqx
import equinox.internal as eqxi
import jax
import jax.numpy as jnp
import numpy as np
import optimistix
import pytest
from jax_checks import check_gradient
from running_examples import EXAMPLES, numbers_after, run_example, run_snippets

import mlir_ad as ad
import mlir_ad.jax

jax.config.update("jax_enable_x64", True)
X = np.linspace(0.5, 2, 4)


@pytest.mark.parametrize("page", ["README.md", "docs/jax.md"])
def test_docs(page):
    with jax.enable_x64(False):
        run_snippets(EXAMPLES.parent / page)


def test_numpyro_posterior():
    done = run_example("numpyro_posterior.py", with_errors=True)
    error = np.array(numbers_after("standard error:", done))
    gap = np.subtract(numbers_after("posterior mean:", done), numbers_after("least squares:", done))
    assert (abs(gap) < 0.15 * error).all()
    np.testing.assert_allclose(numbers_after("posterior deviation:", done), error, rtol=0.1)
    assert "2500/2500" in done


def test_diffrax_fit():
    rates = numbers_after("fitted rates:", run_example("diffrax_fit.py"))
    np.testing.assert_allclose(rates, [1.1, 0.9, 0.6, 1.2], rtol=1e-3)


def test_flax_training():
    assert numbers_after("test accuracy:", run_example("flax_training.py"))[0] > 98


@pytest.mark.parametrize("transform", [mlir_ad.jax.jit, mlir_ad.jax.value_and_grad])
def test_error_if(transform):
    def logarithms(x):
        return jax.vmap(lambda u: jnp.log(eqx.error_if(u, u < 0, "a negative input")))(x).sum()

    compiled = transform(logarithms)
    with pytest.raises(RuntimeError, match="a negative input"):
        compiled(X - 1)
    assert jax.tree.leaves(compiled(X))[0] == pytest.approx(np.log(X).sum())


def test_nondifferentiable_backward():
    def square(x):
        return eqxi.nondifferentiable_backward(x, msg="forward only") ** 2

    assert ad.jit(ad.jacfwd(mlir_ad.jax.from_jax(square)))(3.0) == 6
    with pytest.raises(AssertionError, match="forward only"):
        mlir_ad.jax.grad(square)(3.0)


@pytest.mark.parametrize("kind", ["checkpointed", "bounded"])
def test_loops_of_equinox(kind):
    def loss(x):
        def step(carry):
            i, y, seen = carry
            return i + 1, jnp.sin(y) * x.sum(), seen.at[i].set(y)

        def run(start):
            initial = 0, start, jnp.zeros(8)
            options = {"max_steps": 8, "kind": kind, "buffers": lambda carry: carry[2]}
            return eqxi.while_loop(lambda carry: carry[0] < 3 * start, step, initial, **options)[2]

        return jnp.sum(jax.vmap(run)(x) ** 2)

    check_gradient(loss, X)


def test_implicit_derivative_of_optimistix():
    def loss(x):
        solver = optimistix.Newton(rtol=1e-12, atol=1e-12)
        found = optimistix.root_find(lambda u, x: u**3 + u.sum() - x, solver, jnp.ones(4), x)
        return jnp.sum(jnp.sin(found.value))

    check_gradient(loss, X + 4, scale=100)
