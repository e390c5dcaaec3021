"""`vmap` of branches and loops, against the same function on each element in turn."""

import shutil
import signal
import subprocess
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import lax


def branch(p, x):
    """Each side has NaN slopes where the other is taken."""
    return lax.cond(x[0] > 0, lambda: jnp.sqrt(p[0] * x[0]) * x[1], lambda: jnp.log(-x[0]) * p[1])


def cheap_branch(p, x):
    """The same, with sides that are cheap enough to both run."""
    return lax.cond(
        x[0] > 0, lambda a, b: jnp.sqrt(a * b), lambda a, b: jnp.log(-b) / a, p[0], x[0]
    )


def choice(p, x):
    sides = [lambda: p @ x, lambda: jnp.sum(jnp.sin(x * p)), lambda: x[2] / p[0]]
    return lax.switch(jnp.argmax(x), sides)


def halving(p, x):
    """Where the loop is not entered, it would never end."""

    def shrink():
        return lax.while_loop(lambda y: (y[0] > 0.01) | (y[0] < 0), lambda y: y * p / 2, x)

    return jnp.sum(lax.cond(x[0] > 0, shrink, lambda: x * x) ** 2)


def nested(p, x):
    def outer(state):
        y, left = state
        y = lax.fori_loop(0, left, lambda i, y: y + 0.02 * jnp.sin(y * p + i), y)
        return y, left - 1

    steps = (jnp.abs(x[1]) * 9).astype(int)
    return jnp.sum(lax.while_loop(lambda state: state[1] > 0, outer, (x, steps))[0] ** 2)


def filtering(p, x):
    def step(state, t):
        mean, spread = state
        gain = spread @ x / (1 + x @ spread @ x)
        error = t - x @ mean
        return (p * mean + gain * error, spread - jnp.outer(gain, x @ spread)), error**2

    return jnp.sum(lax.scan(step, (np.ones(3), np.eye(3)), np.linspace(0, 1, 6))[1])


def by_differences(f, x, step=1e-6):
    shifts = step * np.eye(x.size).reshape(-1, *x.shape)
    return np.array([(f(x + shift) - f(x - shift)) / (2 * step) for shift in shifts])


P = np.array([1.1, 0.9, 1.3])
X = np.random.default_rng(0).normal(size=(37, 3))


@pytest.mark.parametrize("f", [branch, cheap_branch, choice, halving, nested, filtering])
def test_values_and_derivatives_in_both_orders(f):
    one, mapped = ad.jit(f), ad.vmap(f, (None, 0))
    values = np.array([one(P, x) for x in X])
    by_p = np.array([by_differences(lambda p, x=x: one(p, x), P) for x in X])
    by_x = np.array([by_differences(lambda x: one(P, x), x) for x in X])
    close = {"rtol": 1e-6, "atol": 1e-7}

    y, dy = ad.jit(lambda p, x: ad.jvp(mapped, (p, x), (P, X)))(P, X)
    assert_allclose(y, values, rtol=1e-13)
    assert_allclose(dy, by_p @ P + np.sum(by_x * X, 1), **close)

    weights = np.linspace(-1, 2, len(X))
    dp, dx = ad.jit(ad.grad(lambda p, x: mapped(p, x) @ weights, (0, 1)))(P, X)
    assert_allclose(dp, weights @ by_p, **close)
    assert_allclose(dx, weights[:, None] * by_x, **close)

    dp, dx = ad.jit(ad.vmap(ad.grad(f, (0, 1)), (None, 0)))(P, X)
    assert_allclose(dp, by_p, **close)
    assert_allclose(dx, by_x, **close)


@pytest.mark.parametrize("f", [branch, cheap_branch, halving])
def test_second_derivatives(f):
    def loss(p):
        return jnp.sum(ad.vmap(f, (None, 0))(p, X))

    expected = by_differences(ad.jit(ad.grad(loss)), P)
    assert_allclose(ad.jit(ad.hessian(loss))(P), expected, rtol=1e-6, atol=1e-7)
    assert_allclose(ad.jit(ad.jacrev(ad.grad(loss)))(P), expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("option", [{"debug_nans": True}, {"strong_zero": False}], ids=str)
def test_side_that_is_not_taken_is_harmless_under_any_option(option):
    slope = ad.grad(lambda p: jnp.sum(ad.vmap(cheap_branch, (None, 0))(p, X)))
    expected = ad.jit(slope)(P)
    with ad.config.override(**option):
        assert_allclose(ad.jit(slope)(P), expected, rtol=1e-13)


def test_batch_of_batches():
    batches = X[:36].reshape(4, 9, 3)
    twice = ad.jit(ad.vmap(ad.vmap(ad.grad(halving, 1), (None, 0)), (None, 0)))
    one = ad.jit(ad.grad(halving, 1))
    assert_allclose(twice(P, batches).reshape(36, 3), [one(P, x) for x in X[:36]], rtol=1e-13)


@pytest.mark.parametrize("count", [0, 1, 2])
def test_tiny_batch(count):
    slope = ad.jit(ad.grad(lambda p, x: jnp.sum(ad.vmap(halving, (None, 0))(p, x))))
    one = ad.jit(ad.grad(halving))
    assert_allclose(slope(P, X[:count]), sum((one(P, x) for x in X[:count]), np.zeros(3)))


def test_tapes_of_very_different_lengths():
    def compound(rate, steps):
        return lax.while_loop(lambda s: s[1] < steps, lambda s: (s[0] * rate, s[1] + 1), (1.0, 0))[
            0
        ]

    steps = np.arange(3000) % 7
    steps[[5, 6, 1500, 2999]] = 17, 300, 20_000, 1025
    rates = np.full(3000, 1.0001)
    slopes = ad.jit(ad.vmap(ad.grad(compound)))(rates, steps)
    assert_allclose(slopes, steps * rates ** (steps - 1), rtol=1e-11)


def test_bits_do_not_depend_on_threads():
    x = np.random.default_rng(1).normal(size=(5000, 3))
    slopes, results = ad.jit(ad.vmap(ad.grad(halving), (None, 0))), []
    before = ad.config.read("threads")
    try:
        for threads in (1, 2):
            ad.config.update("threads", threads)
            results.append(slopes(P, x))
    finally:
        ad.config.update("threads", before)
    np.testing.assert_array_equal(*results)


def test_large_sides_take_turns():
    def f(w, x):
        return lax.cond(x[0] > 0, lambda: jnp.sum(jnp.tanh(w @ x)), lambda: jnp.sum(x))

    rng = np.random.default_rng(2)
    w, x = rng.normal(size=(80, 80)) / 9, rng.normal(size=(9, 80))
    slope = ad.jit(ad.grad(lambda w: jnp.sum(ad.vmap(f, (None, 0))(w, x))))(w)
    taken = x[x[:, 0] > 0]
    assert_allclose(slope, (1 / np.cosh(w @ taken.T) ** 2) @ taken, atol=1e-13)


def test_endless_element_can_be_interrupted():
    """The last element is likely to be another thread's, which cannot poll."""
    interrupt = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])

    @ad.jit
    def spin(x):
        ad.debug.callback(interrupt.start)
        return ad.vmap(lambda x: lax.while_loop(lambda x: x < 2, jnp.cos, x))(x)

    with pytest.raises(KeyboardInterrupt):
        spin(np.append(np.full(100_000, 3.0), 0.5))


def test_factorizations_in_a_mapped_loop():
    def f(a):
        def step(x, _):
            x = jnp.linalg.solve(a @ a.T + jnp.diag(1 + x**2), x + 1)
            return x, None

        return jnp.sum(lax.scan(step, a[0], None, length=3)[0] ** 2)

    a = np.random.default_rng(3).normal(size=(11, 3, 3))
    one = ad.jit(f)
    expected = [by_differences(one, matrix).reshape(3, 3) for matrix in a]
    assert_allclose(ad.jit(ad.vmap(ad.grad(f)))(a), expected, rtol=1e-6, atol=1e-8)


@pytest.mark.skipif(not shutil.which("qemu-aarch64"), reason="needs qemu-user")
def test_saved_for_aarch64(tmp_path):
    slopes = ad.jit(ad.vmap(ad.grad(lambda x: halving(P, x) + nested(P, x))))
    slopes.lower(X).save(tmp_path / "slopes.o", triple="aarch64-linux-gnu")
    (tmp_path / "main.c").write_text(f"""
        #include "slopes.h"
        int main(void) {{
          AdSession session = {{0}};
          double x[{X.size}], y[{X.size}];
          return !fread(x, sizeof x, 1, stdin) || ad_slopes(&session, x, y) ||
                 !fwrite(y, sizeof y, 1, stdout);
        }}""")
    target = ["--target=aarch64-linux-gnu", "-fuse-ld=lld-22", "-static"]
    subprocess.run(["clang-22", "main.c", "slopes.o", "-lm", *target], cwd=tmp_path, check=True)
    written = subprocess.check_output(["qemu-aarch64", tmp_path / "a.out"], input=X.tobytes())
    assert_allclose(np.frombuffer(written).reshape(X.shape), slopes(X), rtol=1e-12)
