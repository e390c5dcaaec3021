"""Custom rules, loops and transformations across the border between JAX and us."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.ode import odeint
from jax_checks import assert_same, check_gradient

import mlir_ad as ad
import mlir_ad.jax

jax.config.update("jax_enable_x64", True)
X = np.linspace(0.5, 2, 4)


# The rules are not the true derivatives, so that it shows whether they are used.
@jax.custom_jvp
def product(a, b):
    return a * b


@product.defjvp
def product_jvp(primals, tangents):
    (a, b), (da, db) = primals, tangents
    return product(a, b), 2 * da * product(b, a) + 3 * a * db


@jax.custom_vjp
def clipped(x, limit):
    return x


clipped.defvjp(lambda x, limit: (x, limit), lambda limit, g: (jnp.clip(g, -limit, limit), None))


@jax.custom_jvp
def constant_only(x):
    return x


@constant_only.defjvp
def refuse(primals, tangents):
    raise RuntimeError("this has no derivative")


def with_rules(x):
    def step(h, r):
        return jnp.sin(product(h, r)), product(r, 2.0)

    h, ys = jax.lax.scan(step, 1.0, x)
    return (
        h + jnp.sum(ys * jax.lax.stop_gradient(x)) + jax.checkpoint(lambda u: product(u, u))(x[0])
    )


def test_custom_rules():
    check_gradient(with_rules, X)
    check_gradient(lambda x: jnp.sum(clipped(x, 2.5) ** 2), X)


def test_a_rule_is_called_only_if_jax_calls_it():
    def loss(w, x, swaps):
        def step(pair, _):
            return pair[::-1] if swaps else pair, constant_only(pair[1])

        return w * jax.lax.scan(step, (w, x), length=2)[1].sum() + constant_only(jnp.floor(w))

    check_gradient(lambda w, x: loss(w, x, False), 1.5, 2.0)
    with pytest.raises(RuntimeError, match="this has no derivative"):
        mlir_ad.jax.grad(lambda w, x: loss(w, x, True))(1.5, 2.0)


def test_from_jax_refuses_only_the_derivative_that_is_taken():
    ours = mlir_ad.jax.from_jax(lambda w, x: w * constant_only(x) * jax.pure_callback(np.exp, x, x))
    assert ad.jit(ad.grad(ours))(1.0, 2.0) == pytest.approx(2 * np.exp(2))
    for derivative in (ad.grad, ad.jacfwd):
        with pytest.raises(AssertionError, match="cannot differentiate"):
            ad.jit(derivative(ours, 1))(1.0, 2.0)


def test_symbolic_zeros():
    @jax.custom_jvp
    def total(a, b):
        return a + b

    def total_jvp(primals, tangents):
        given = [t for t in tangents if not isinstance(t, jax.custom_derivatives.SymbolicZero)]
        return total(*primals), 10 * len(given) * sum(given)

    total.defjvp(total_jvp, symbolic_zeros=True)
    assert mlir_ad.jax.grad(total)(1.0, 2.0) == 10
    assert mlir_ad.jax.grad(total, (0, 1))(1.0, 2.0) == (20, 20)


def test_a_rule_that_closes_over_data():
    def loss(w, x):
        scale = 2 * x
        inner = jax.custom_vjp(lambda w: w)
        inner.defvjp(lambda w: (w, None), lambda _, g: (g * scale,))
        return jnp.sum(inner(w) ** 2)

    check_gradient(loss, X, X)
    assert_same(
        mlir_ad.jax.jit(lambda w: mlir_ad.jax.grad(loss)(w, X * w[0]))(X), jnp.asarray(2 * X * X)
    )


def test_linear_call_and_odeint():
    def halved(x):
        return jax.custom_derivatives.linear_call(
            lambda r, u: u / r, lambda r, u: 3 * u / r, 2.0, x
        )

    def decayed(x):
        return odeint(lambda y, t, rate: -rate * y, x, jnp.arange(2.0), x[0])

    check_gradient(lambda x: jnp.sum(halved(x) * decayed(x)), X)


def test_reverse_mode_through_while_loop():
    def root(a):
        return jax.lax.while_loop(lambda x: abs(x * x - a) > 1e-14, lambda x: (x + a / x) / 2, a)

    np.testing.assert_allclose(mlir_ad.jax.grad(root)(2.0), 0.5 / np.sqrt(2))
    slopes = mlir_ad.jax.grad(lambda a: jax.vmap(root)(a).sum())(X + 1)
    np.testing.assert_allclose(slopes, 0.5 / np.sqrt(X + 1))


def solved(x):
    matrix = jnp.diag(x + 3) + jnp.outer(x, x[::-1] ** 2) / 9
    by_iteration = jax.scipy.sparse.linalg.bicgstab(lambda u: matrix @ u, x, tol=1e-14)[0]
    return jnp.sum(by_iteration**2 * jnp.linalg.solve(matrix, x))


@pytest.mark.parametrize("fun", [with_rules, solved])
def test_from_jax_in_every_mode(fun):
    ours = mlir_ad.jax.from_jax(fun)
    gradient, hessian = jax.jit(lambda x: (jax.grad(fun)(x), jax.jacfwd(jax.jacfwd(fun))(x)))(X)
    np.testing.assert_allclose(ad.grad(ours)(X), gradient, 1e-9)
    np.testing.assert_allclose(ad.jit(ad.jacfwd(ours))(X), gradient, 1e-9)
    np.testing.assert_allclose(ad.jit(ad.hessian(ours))(X), hessian, 1e-9)
    np.testing.assert_allclose(ad.jit(ad.jacrev(ad.grad(ours)))(X), hessian, 1e-9)


def test_from_jax_with_sparsity_and_saving(tmp_path):
    def residual(u):
        return jnp.diff(u, 2) + jax.nn.softplus(u[1:-1])

    ours, u = mlir_ad.jax.from_jax(residual), np.linspace(0, 1, 12)
    jacobian = ad.sparse_jacobian(ours)(u)
    assert jacobian.nnz == 30
    np.testing.assert_allclose(jacobian.toarray(), jax.jacfwd(residual)(u))
    ad.jit(ours).lower(u).save(tmp_path / "residual.o")
    assert "ad_residual" in (tmp_path / "residual.h").read_text()


def model(xp, p, x):
    return {
        "y": xp.tanh(p["w"] * x + np.arange(40.0).reshape(10, 4) / 40).sum(0),
        "n": (x > 1).sum(),
    }


@pytest.mark.parametrize("has_x64", [False, True])
def test_wrap(has_x64):
    def use(fun):
        def loss(w, x):
            return jnp.sum(fun({"w": w}, x)["y"] ** 2)

        yield fun({"w": X}, jnp.asarray(X))
        yield jax.grad(loss)(X, X)
        yield jax.jit(jax.vmap(jax.value_and_grad(loss, (0, 1)), (None, 0)))(X, np.outer(X, X) / 4)
        yield jax.jit(jax.jacfwd(loss))(0.3, X)
        yield jax.jit(jax.hessian(loss))(X / 4, X)
        yield mlir_ad.jax.grad(loss)(X, X)

    with jax.enable_x64(has_x64):
        ours = mlir_ad.jax.wrap(lambda p, x: model(ad.numpy, p, x))
        assert_same([*use(ours)], [*use(lambda p, x: model(jnp, p, x))], scale=10)
        text = jax.jit(ours).lower({"w": X}, X).as_text()
    assert "mlir_ad_call" in text and "callback" not in text


def test_wrap_reports_a_failure():
    def fail(x):
        raise KeyError("no such row")

    with pytest.raises(Exception, match="no such row"):
        jax.jit(mlir_ad.jax.wrap(lambda x: ad.pure_callback(fail, x, x)))(X).block_until_ready()


def test_mlir_cannot_hold_a_callback():
    with pytest.raises(mlir_ad.jax.UnsupportedError, match="'pure_callback' calls back"):
        mlir_ad.jax.to_mlir(lambda x: jax.pure_callback(np.exp, x, x), X)
