import itertools
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import assert_close, differences, line, normal

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import lax


def as_set(jacobians):
    return {tuple(np.round(np.ravel(each), 5) + 0.0) for each in jacobians}


def nearby_jacobians(f, x):
    """By differences at points all around `x`, where the function is smooth."""
    f = ad.jit(f)
    return [differences(f, x + 1e-7 * d, 1e-10) for d in normal(200, *x.shape)]


W = np.array([[1.0, 2, 0], [0, 1, -1], [3, 0, 1]])
PIECEWISE = {
    "abs": lambda x: jnp.abs(W @ x),
    "relu": lambda x: W @ ad.nn.relu(x),
    "max and min": lambda x: jnp.maximum(x[0], x[1]) * 2 + jnp.minimum(x[2], 0),
    "clip": lambda x: jnp.clip(x, 0, 1) + x,
    "sign": lambda x: jnp.sign(x) * x,
    "where": lambda x: jnp.where(x > 0, x, 0.25 * x),
    "reduction": lambda x: jnp.max(W @ x),
    "vmap": lambda x: ad.vmap(lambda row: jnp.abs(row @ x))(W),
    "scan": lambda x: lax.scan(lambda c, y: (2 * c + jnp.abs(y), c), 0.0, x)[0],
    "cond": lambda x: lax.cond(x[0] > 0, lambda: 3 * x[0], lambda: -x[0]) + x[1],
    "jit": lambda x: ad.jit(jnp.abs)(x)[::-1],
    "solve": lambda x: jnp.linalg.solve(W, jnp.abs(x)),
}


@pytest.mark.parametrize("name", PIECEWISE)
def test_clarke_jacobian_has_the_slopes_on_every_side(name):
    f, x = PIECEWISE[name], np.zeros(3)
    assert as_set(ad.clarke_jacobian(f)(x)) == as_set(nearby_jacobians(f, x))


def test_report():
    def f(x, shift):
        y = jnp.minimum(x, shift)
        return jnp.abs(y) + jnp.abs(shift - 2) + ad.nn.sigmoid(x) + ad.nn.softplus(x)

    where, x = line(-3), np.array([[1.0, 2.0], [-1e-9, 1.95]])
    (kink,) = ad.find_kinks(f)(x, 2.0)
    assert (kink.operation, kink.element, kink.value, kink.branch) == ("min", (0, 1), 0, 0)
    assert re.search(where, kink.location)
    near = [(k.operation, k.element, k.branch) for k in ad.find_kinks(f, tolerance=0.1)(x, 2.0)]
    assert near == [("min", (0, 1), 0), ("min", (1, 1), -1), ("abs", (1, 0), -1)]


def test_smooth_function_has_no_kink_as_the_first_work_of_a_thread():
    """A new thread compiles in a new context, in which no pass has run yet."""
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(ad.find_kinks(ad.nn.sigmoid), np.zeros(2)).result() == []


def test_signs_choose_the_piece():
    def f(x):
        return jnp.abs(x) * jnp.exp(x[::-1])

    x, jacobian = np.array([0.0, 0.0]), ad.limiting_jacobian(f)
    kinks = ad.find_kinks(f)(x)
    for signs, stacked in zip(
        itertools.product([-1, 1], repeat=2), ad.clarke_jacobian(f)(x), strict=True
    ):
        chosen = dict(zip(kinks, signs, strict=True))
        assert_close([jacobian(x, chosen), stacked], [np.diag(signs)] * 2)
        assert_close(
            ad.limiting_vjp(f)(x, chosen)[1](np.array([1.0, 2.0])), (np.array([1, 2]) * signs,)
        )
    assert_close(jacobian(x - 1, {}), differences(f, x - 1), 1e-8)
    with pytest.raises(ValueError, match="sign of 1 or -1"):
        jacobian(x, {kinks[0]: 0})


def test_smooth_point_has_one_jacobian():
    assert_close(ad.clarke_jacobian(jnp.sin)(np.zeros(2)), np.eye(2)[None])


def test_branch_that_did_not_run_has_no_kinks():
    find = ad.find_kinks(lambda x, n: lax.cond(n > 0, jnp.abs, jnp.sin, x))
    assert [len(find(np.zeros(2), n)) for n in (1, 0)] == [2, 0]


def test_many_kinks():
    assert len(as_set(ad.clarke_jacobian(lambda x: jnp.abs(x).sum())(np.zeros(8)))) == 256
    with pytest.raises(ValueError, match="lies on 21 kinks"):
        ad.clarke_jacobian(jnp.abs)(np.zeros(21))


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: lax.while_loop(lambda y: y < 9, lambda y: jnp.abs(y) + 1, x), "while loop"),
        (ad.grad(lambda x: jnp.maximum(x, 0) ** 2), "derivative"),
    ],
)
def test_kinks_that_cannot_be_counted(f, message):
    with pytest.raises(ad.errors.CompileError, match=message):
        ad.find_kinks(f)(0.0)


def test_loaded_function():
    f = ad.parse("""func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
      %y = math.absf %x : tensor<2xf32>
      return %y : tensor<2xf32>
    }""").f
    (kink,) = ad.find_kinks(f)(np.array([1, 0], np.float32))
    assert (kink.location, kink.element) == ("<string>:2:12", (1,))
