import dataclasses
import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pytest
from helpers import assert_close, differences, normal

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import lax


def forward(f):
    return lambda x: ad.jvp(f, (x,), (1.0,))[1]


def linearized(f):
    return lambda x: ad.linearize(f, x)[1](1.0)


def pulled_back(f):
    return lambda x: ad.vjp(f, x)[1](1.0)[0]


def batched(f):
    return lambda x: ad.vmap(f)(jnp.stack([2 * x, x]))[1]


DERIVATIVES = [ad.grad, forward, linearized, pulled_back, ad.jacfwd, ad.jacrev]
NEUTRAL = [ad.jit, batched, ad.checkpoint]


@pytest.mark.parametrize("outer", DERIVATIVES + NEUTRAL)
@pytest.mark.parametrize("inner", DERIVATIVES + NEUTRAL)
def test_transformations_compose(run, outer, inner):
    order = 1 + (outer in DERIVATIVES) + (inner in DERIVATIVES)
    got = run(ad.grad(outer(inner(lambda x: x * jnp.exp(x)))))(0.5)
    assert_close(got, (0.5 + order) * math.exp(0.5))


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(DERIVATIVES[:4], repeat=2)))
def test_nested_perturbations_stay_apart(run, outer, inner):
    assert run(outer(lambda x: x * inner(lambda y: x + y)(1.0)))(1.0) == 1
    assert run(outer(lambda x: x * inner(lambda y: x * y)(x)))(3.0) == 6


class Pair(NamedTuple):
    first: np.ndarray
    second: np.ndarray


@ad.tree.register_dataclass
@dataclasses.dataclass
class Layer:
    weights: np.ndarray
    power: int = dataclasses.field(metadata={"static": True})


def test_containers(run):
    def loss(p):
        return jnp.sum(p["layer"].weights ** p["layer"].power) * p["pair"].first + p["list"][1]

    w = normal(3)
    p = {"pair": Pair(2.0, 5.0), "layer": Layer(w, 3), "list": [None, 1.0]}
    wanted = {"pair": Pair(np.sum(w**3), 0.0), "layer": Layer(6 * w**2, 3), "list": [None, 1.0]}
    assert_close(run(ad.grad(loss))(p), wanted)


def test_argnums_aux_and_keywords(run):
    def f(x, y, z, *, scale):
        return scale * x * y * z, {"sum": x + y, "count": 3}

    g = run(ad.value_and_grad(f, argnums=(2, 0), has_aux=True))
    assert_close(g(2.0, 3.0, 5.0, scale=10.0), ((300.0, {"sum": 5.0, "count": 3}), (60.0, 150.0)))


def test_aux_has_outer_derivatives(run):
    def aux_of(x):
        return ad.grad(lambda y: (y * y, y**3), has_aux=True)(x)[1]

    assert run(ad.grad(aux_of))(2.0) == 12


def test_identity_constant_and_repeated_outputs(run):
    def f(x):
        return x, x, 1.0, jnp.argmax(x)

    x = normal(3)
    assert_close(run(lambda x: ad.vjp(f, x)[1]((x, 2 * x, 5.0, None)))(x), (3 * x,))
    assert_close(run(lambda x: ad.jvp(f, (x,), (2 * x,))[1][:3])(x), (2 * x, 2 * x, 0.0))


def test_integer_arguments_have_float0():
    gradient = ad.grad(lambda x, n: x * n, (0, 1), allow_int=True)(2.0, 3)
    assert gradient[0] == 3
    assert gradient[1].dtype == ad.float0


def test_dtypes_are_kept(run):
    x = np.ones(3, np.float32)
    value, gradient = run(ad.value_and_grad(lambda x: jnp.sum(2.5 * x**2) / 3))(x)
    assert value.dtype == gradient.dtype == np.float32
    assert (run(lambda s: s * 2)(1.5) * x).dtype == np.float32


def test_stop_gradient(run):
    assert run(ad.grad(lambda x: x * lax.stop_gradient(x * x)))(3.0) == 9
    assert run(ad.grad(ad.grad(lambda x: x**2 * lax.stop_gradient(x))))(3.0) == 6


def test_linear_transpose(run):
    a, y = normal(3, 4), normal(3)
    transposed = ad.linear_transpose(lambda x: a @ x[::-1], ad.ShapeDtypeStruct((4,), float))
    assert_close(run(lambda y: transposed(y))(y), ((a.T @ y)[::-1],))
    twice = ad.linear_transpose(lambda y: transposed(y)[0], y)
    assert_close(run(lambda x: twice(x))(a[0]), (a @ a[0, ::-1],))


@pytest.mark.parametrize("jacobian", [ad.jacfwd, ad.jacrev])
@pytest.mark.parametrize("chunk_size", [None, 4])
def test_jacobian(run, jacobian, chunk_size):
    def f(x, s):
        return {"rows": jnp.tanh(x) @ x.T * s, "total": jnp.sum(x**2)}

    x = normal(2, 3)
    value, got = run(jacobian(f, (0, 1), chunk_size=chunk_size, with_value=True))(x, 2.0)
    assert_close(value, f(x, 2.0))
    rows = differences(lambda x: np.tanh(x) @ x.T * 2, x), np.tanh(x) @ x.T
    assert_close(got, {"rows": rows, "total": (2 * x, 0.0)}, 1e-8)


@pytest.mark.parametrize("chunk_size", [None, 2])
def test_hessian(run, chunk_size):
    from scipy.optimize import rosen, rosen_hess

    def f(x):
        return jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    x = normal(5)
    got = run(ad.hessian(f, chunk_size=chunk_size, with_value=True))(x)
    assert_close(got, (rosen(x), rosen_hess(x)))


@pytest.mark.parametrize("wrap", [lambda f: f, ad.jit])
def test_pullback_runs_the_primal_once_and_serves_many_threads(wrap):
    runs = []

    def f(x):
        ad.debug.callback(lambda: runs.append(1))
        return jnp.sin(x), jnp.sum(x * x)

    x = normal(50)
    _, pullback = ad.vjp(wrap(f), x)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda k: pullback((k * np.ones(50), 1.0))[0], range(20)))
    assert_close(results, [k * np.cos(x) + 2 * x for k in range(20)])
    assert_close(pullback((None, 1.0)), (2 * x,))
    assert runs == [1]


def test_pullback_leaves_and_enters_jit():
    x = normal(3)
    _, pullback = ad.jit(lambda x: ad.vjp(jnp.sin, x))(x)
    assert_close(ad.jit(lambda back, c: back(c))(pullback, x), (x * np.cos(x),))
    assert_close(ad.vmap(pullback)(np.eye(3)), (np.diag(np.cos(x)),))


@pytest.mark.parametrize(
    ("f", "x", "slope"),
    [
        (lambda x: jnp.where(x > 0, jnp.sqrt(x), 0), -1.0, 0),
        (lambda x: jnp.linalg.norm(jnp.stack([x, x])), 0.0, 0),
        (lambda x: jnp.maximum(x, 1.0), 1.0, 0.5),
        (jnp.abs, 0.0, 0),
        (ad.nn.relu, 0.0, 0),
        (ad.nn.softplus, 0.0, 0.5),
        (ad.nn.softplus, 1000.0, 1),
        (lambda x: jnp.log(ad.nn.sigmoid(x)), -700.0, 1),
        (lambda x: jnp.logaddexp(x, -jnp.inf), 2.0, 1),
        (lambda x: jnp.hypot(x, 4e200), 3e200, 0.6),
        (lambda x: x**0, 0.0, 0),
        (jnp.sinc, 0.0, 0),
        (jnp.sign, 0.0, 0),
        (ad.scipy.special.erfinv, 0.0, math.sqrt(math.pi) / 2),
        (ad.scipy.special.gammaln, 1.0, -np.euler_gamma),
        (lambda x: ad.scipy.special.xlogy(x, 2.0), 0.0, math.log(2)),
        (lambda x: ad.scipy.special.xlogy(0.0, x), 0.0, 0),
        (lambda x: ad.nn.logsumexp(jnp.ones(2), b=jnp.stack([x, 1.0])), 0.0, 1),
        (lambda x: jnp.linalg.det(jnp.diag(jnp.stack([x, 2.0, 3.0, 4.0]))), 0.0, 24),
        (lambda x: jnp.sum(jnp.linalg.eigvalsh(x * jnp.eye(3))), 1.0, 3),
    ],
)
def test_slope_at_a_hard_point(run, f, x, slope):
    assert_close(run(lambda x: (ad.grad(f)(x), forward(f)(x)))(x), (slope, slope))


@pytest.mark.parametrize(
    ("f", "curvature"),
    [
        (ad.nn.softplus, 0.25),
        (jnp.sinc, -(math.pi**2) / 3),
        (lambda x: jnp.var(x * jnp.arange(2)), 0.5),
    ],
)
def test_curvature_at_zero(run, f, curvature):
    assert_close(run(ad.grad(ad.grad(f)))(0.0), curvature)


@pytest.mark.parametrize(
    ("ties", "shares"), [("split", [0.5, 0, 0.5]), ("first", [1, 0, 0]), ("last", [0, 0, 1])]
)
def test_tie_rule(run, ties, shares):
    gradient = run(ad.grad(jnp.max))
    gradient(np.ones(3))
    with ad.config.override(ties=ties):
        assert gradient(np.array([2.0, 1.0, 2.0])).tolist() == shares


def test_strong_zero_can_be_switched_off(run):
    with ad.config.override(strong_zero=False):
        assert np.isnan(run(ad.grad(lambda x: jnp.where(x > 0, jnp.sqrt(x), 0)))(-1.0))


def test_holomorphic(run):
    assert_close(
        run(ad.grad(lambda z: z * jnp.exp(z), holomorphic=True))(1 + 2j), (2 + 2j) * np.exp(1 + 2j)
    )
    assert_close(run(ad.grad(lambda z: jnp.abs(z) ** 2))(1 + 2j), 2 - 4j)


def test_check_grads_finds_a_wrong_rule():
    wrong = ad.custom_jvp(jnp.sin)
    wrong.defjvps(lambda t, _, x: 1.001 * jnp.cos(x) * t)
    ad.check_grads(jnp.sin, (normal(3),), order=2)
    for mode in ("fwd", "rev"):
        with pytest.raises(AssertionError, match="of the function"):
            ad.check_grads(wrong, (normal(3),), modes=[mode])
