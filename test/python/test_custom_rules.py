import functools

import numpy as np
import pytest
import scipy.special
from helpers import assert_close, differences, normal

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import lax


@ad.custom_jvp
def steep(x):
    """The exponential, with a rule that claims twice the true slope."""
    return jnp.exp(x)


steep.defjvps(lambda t, y, _: 2 * y * t)


@ad.custom_vjp
def steep_reverse(x):
    return jnp.exp(x)


steep_reverse.defvjp(lambda x: (steep_reverse(x),) * 2, lambda y, c: (2 * y * c,))


def forward(f):
    return lambda x: ad.jvp(f, (x,), (1.0,))[1]


CONTEXTS = {
    "plain": lambda f: f,
    "jit": ad.jit,
    "checkpoint": ad.checkpoint,
    "vmap": lambda f: lambda x: ad.vmap(f)(jnp.stack([x, x]))[1],
    "scan": lambda f: lambda x: lax.scan(lambda c, _: (f(c), None), x, length=1)[0],
    "cond": lambda f: lambda x: lax.cond(x < 1, f, jnp.sin, x),
}


@pytest.mark.parametrize("context", CONTEXTS)
@pytest.mark.parametrize("function", [steep, steep_reverse])
def test_rule_holds_everywhere_and_at_every_order(run, context, function):
    f = CONTEXTS[context](function)
    derivatives = f, ad.grad(f), forward(f), ad.grad(ad.grad(f)), forward(ad.grad(f))
    assert [run(g)(0.0) for g in derivatives] == [1, 2, 2, 4, 4]
    assert run(ad.grad(ad.grad(ad.grad(f))))(0.0) == 8


def test_gradient_clipping(run):
    @ad.custom_vjp
    def clip_gradient(limit, x):
        return x

    clip_gradient.defvjp(
        lambda limit, x: (x, limit), lambda limit, c: (None, jnp.clip(c, -limit, limit))
    )
    gradient = run(ad.grad(lambda limit, x: jnp.sum(clip_gradient(limit, x) ** 2), (0, 1)))
    assert_close(gradient(1.0, np.array([0.25, 3.0])), (0.0, np.array([0.5, 1.0])))


def test_nondiff_arguments_trees_and_integers(run):
    @functools.partial(ad.custom_jvp, nondiff_argnums=(1,))
    def apply(p, f, scale=2.0):
        return {"y": f(p["x"]) * p["n"] * scale, "n": p["n"]}

    @apply.defjvp
    def _(f, primals, tangents):
        return apply(primals[0], f, primals[1]), {
            "y": 7 * tangents[0]["x"] + tangents[1],
            "n": None,
        }

    assert run(ad.grad(lambda x: apply({"x": x, "n": 3}, f=jnp.sin)["y"]))(1.0) == 7


def test_rule_closes_over_an_inactive_traced_value(run):
    def f(x, slope):
        g = ad.custom_vjp(lambda x: x + slope)
        g.defvjp(lambda x: (g(x), None), lambda _, c: (slope * c,))
        return g(x)

    assert run(ad.value_and_grad(f))(1.0, 5.0) == (6, 5)
    with pytest.raises((TypeError, ad.errors.CompileError), match=r"closes over|wrt"):
        run(ad.grad(lambda x: f(x, x)))(1.0)


def test_eager_rules_see_values():
    @ad.custom_vjp
    def f(x):
        return x * x if x > 0 else -x

    f.defvjp(lambda x: (f(x), x), lambda x, c: (2 * x * c if x > 0 and c > 0 else -c,))
    assert [ad.grad(f)(x) for x in (3.0, -3.0)] == [6, -1]


def test_external_function(run):
    def call(function, x):
        return ad.pure_callback(function, x, x)

    j0 = ad.custom_jvp(lambda x: call(scipy.special.j0, x))
    j0.defjvps(lambda t, _, x: -call(scipy.special.j1, x) * t)
    x = normal(4)
    assert_close(
        run(ad.vmap(ad.value_and_grad(j0)))(x), (scipy.special.j0(x), -scipy.special.j1(x))
    )
    with pytest.raises(ad.errors.CompileError, match="j0"):
        run(ad.grad(lambda x: call(scipy.special.j0, x)))(1.0)


def test_bad_rules_are_blamed(run):
    @ad.custom_vjp
    def f(x):
        return jnp.sum(x)

    f.defvjp(lambda x: (f(x), None), lambda _, c: (c,))
    with pytest.raises(TypeError, match=r"backward rule of f must have the shape"):
        run(ad.grad(f))(normal(3))
    f.defvjp(lambda x: (f(x), None), lambda _, c: c)
    with pytest.raises(TypeError, match=r"backward rule of f must return a tuple"):
        run(ad.grad(f))(1.0)
    g = ad.custom_jvp(jnp.sin)
    with pytest.raises(AttributeError, match="defjvp"):
        g(1.0)
    g.defjvps(lambda t, y, x: t * t)
    with pytest.raises(ad.errors.CompileError, match="linear"):
        run(ad.grad(g))(1.0)


def test_checkpoint_recomputes():
    def f(x, n):
        return jnp.sum(jnp.tanh(jnp.tanh(x) * n))

    gradients = [
        ad.jit(ad.grad(g), static_argnums=1) for g in (f, ad.checkpoint(f, static_argnums=1))
    ]
    x = normal(5)
    assert_close(gradients[1](x, 2), differences(lambda x: f(x, 2), x), 1e-8)
    plain, recomputing = (g.lower(x, 2).as_text("differentiated") for g in gradients)
    assert "ad.barrier" in recomputing
    assert "ad.barrier" not in plain


def conjugate_gradients(matvec, b):
    def step(state):
        x, r, p = state
        alpha = r @ r / (p @ matvec(p))
        following = r - alpha * matvec(p)
        return x + alpha * p, following, following + following @ following / (r @ r) * p

    return lax.while_loop(
        lambda state: state[1] @ state[1] > 1e-28, step, (jnp.zeros_like(b), b, b)
    )[0]


def test_custom_linear_solve(run):
    def solve(a, b):
        return lax.custom_linear_solve(
            lambda x: a @ (a.T @ x) + x, b, conjugate_gradients, symmetric=True
        )

    a, b = normal(3, 3), normal(3)
    assert_close(run(solve)(a, b), np.linalg.solve(a @ a.T + np.eye(3), b))
    ad.check_grads(run(solve), (a, b), order=2)


def test_custom_root_ignores_the_iterations(run):
    def bisect(f, guess):
        def halve(_, ends):
            middle = (ends[0] + ends[1]) / 2
            return lax.cond(f(middle) > 0, lambda: (ends[0], middle), lambda: (middle, ends[1]))

        return lax.fori_loop(0, 60, halve, (guess, guess + 10))[0], {"steps": 60}

    def cube_root(a):
        return lax.custom_root(
            lambda x: x**3 - a, 0.0, bisect, lambda g, y: y / g(1.0), has_aux=True
        )

    assert_close(
        run(ad.value_and_grad(cube_root, has_aux=True))(8.0), ((2.0, {"steps": 60}), 1 / 12)
    )
    assert_close(run(ad.grad(ad.grad(lambda a: cube_root(a)[0])))(8.0), -1 / 144)


@pytest.mark.parametrize("name", ["inv", "det", "slogdet", "cholesky", "eigh", "svd", "qr"])
def test_factorizations_to_second_order(name):
    a = normal(4, 4) @ normal(4, 4).T + np.eye(4)
    ad.check_grads(ad.jit(getattr(jnp.linalg, name)), (a,), order=2)


def test_wide_qr():
    ad.check_grads(jnp.linalg.qr, (normal(2, 4),))


def test_failed_factorization_is_nan(run):
    stack = np.stack([np.eye(2), np.zeros((2, 2))])
    for function in (jnp.linalg.inv, jnp.linalg.cholesky):
        good, bad = run(function)(stack)
        assert_close(good, np.eye(2))
        assert np.isnan(bad).all()


def test_rule_takes_from_its_tangent(run):
    @ad.custom_jvp
    def smallest(x):
        return jnp.min(x)

    smallest.defjvps(lambda t, _, x: jnp.take(t, jnp.argmin(x)))
    assert run(ad.grad(smallest))(np.array([2.0, 1.0, 1.0])).tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "zeros",
    [
        lambda: jnp.zeros((3, 2)).T,
        lambda: jnp.zeros(8, int)[::-1][1:7].reshape(2, 3),
        lambda: jnp.pad(jnp.stack([jnp.zeros(1)] * 2), ((0, 0), (1, 1))),
        lambda: jnp.zeros((5, 3, 2)).sum(2)[np.array([1, 4])],
    ],
)
def test_rearranged_zeros_are_linear(run, zeros):
    f = ad.custom_jvp(lambda x: 2 * x)
    f.defjvps(lambda t, _, x: jnp.where(x > 0, zeros(), 2 * t))
    x = normal(2, 3)
    assert_close(run(ad.grad(lambda x: f(x).sum()))(x), np.where(x > 0, 0, 2.0))


def test_unused_values_need_not_be_linear(run):
    def triple(t):
        ad.lax.fori_loop(0, 3, lambda _, y: jnp.sin(y), jnp.abs(t))
        ad.lax.switch(1, [jnp.sin, jnp.cos, jnp.exp], t)
        return 3 * t

    f = ad.custom_jvp(lambda x: 3 * x)
    f.defjvps(lambda t, *_: triple(t))
    assert run(ad.grad(f))(1.0) == run(ad.linear_transpose(triple, 1.0))(1.0)[0] == 3


def test_tangent_solve_may_close_over_what_is_differentiated(run):
    def cube_root(a):
        def tangent_solve(_, y):
            return y / (3 * a ** (2 / 3))

        return ad.lax.custom_root(lambda x: x**3 - a, 1.0, lambda *_: jnp.cbrt(a), tangent_solve)

    assert_close(run(ad.grad(cube_root))(8.0), 1 / 12)
    assert_close(run(ad.hessian(cube_root))(8.0), -1 / 144)
