"""Random programs on tensors that fit in registers, in loops, against NumPy and differences."""

import math
import platform

import numpy as np
import pytest

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import lax

CPUS = ["", "x86-64-v3"] if platform.machine() == "x86_64" else [""]
STEPS = 4


def set_row(xp, x, row, values):
    if xp is jnp:
        return x.at[row].set(values)
    x = x.copy()
    x[row] = values
    return x


#: Each takes two matrices of one shape, a step number and a square matrix, and keeps that shape.
OPS = [
    lambda xp, a, b, i, w: xp.tanh(a) * b,
    lambda xp, a, b, i, w: a @ w / 2,
    lambda xp, a, b, i, w: (a @ b.T) @ a / a.size,
    lambda xp, a, b, i, w: a - xp.mean(b, axis=0),
    lambda xp, a, b, i, w: a * xp.cos(xp.sum(b, axis=1, keepdims=True)),
    lambda xp, a, b, i, w: a - xp.max(b + 1e-2 * xp.arange(b.size).reshape(b.shape), axis=0),
    lambda xp, a, b, i, w: a + xp.sin(xp.mean(a * b)),
    lambda xp, a, b, i, w: a[::-1] + b[:, ::-1],
    lambda xp, a, b, i, w: a.T.reshape(a.shape) - b,
    lambda xp, a, b, i, w: xp.concatenate([a[:, 1:], b[:, :1]], axis=1),
    lambda xp, a, b, i, w: xp.pad(a, ((1, 0), (0, 1)), constant_values=0.5)[:-1, 1:] * b,
    lambda xp, a, b, i, w: xp.where(a > b + 0.1, xp.exp(-a * a), b),
    lambda xp, a, b, i, w: xp.where(i % 2 == 0, a, b * 0.5),
    lambda xp, a, b, i, w: a * b[i % len(b)],
    lambda xp, a, b, i, w: set_row(xp, a, i % len(a), xp.sin(b[0])),
    lambda xp, a, b, i, w: a + b[np.arange(len(b)) * 3 % len(b)],
    lambda xp, a, b, i, w: xp.outer(a[:, 0], b[-1]) / 2,
    lambda xp, a, b, i, w: xp.tril(a) + xp.log1p(b * b),
    lambda xp, a, b, i, w: a + xp.sum(b > 0.2, axis=0) % 3,
]


def draw(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(int(n) for n in rng.integers(1, 9, 2))
    plan = [(OPS[rng.integers(len(OPS))], *rng.integers(2 + k, size=2)) for k in range(7)]

    def step(xp, state, row, i, w):
        values = [state, row]
        for op, first, second in plan:
            values.append(op(xp, values[first], values[second], i, w))
        return xp.tanh(sum(values[2:]) / 4), values[-1]

    args = [rng.uniform(-1, 1, s) for s in (shape, (STEPS, *shape), (shape[1],) * 2)]
    return step, args, rng


@pytest.mark.parametrize("seed", range(40))
def test_value_and_gradient_of_a_loop(seed):
    step, args, rng = draw(seed)

    def plain(state, rows, w):
        total = 0.0
        for i, row in enumerate(rows):
            state, out = step(np, state, row, i, w)
            total += np.sum(np.sin(out))
        return total + np.sum(state * state)

    def scanned(state, rows, w):
        state, outs = lax.scan(lambda s, x: step(jnp, s, *x, w), state, (rows, jnp.arange(STEPS)))
        return jnp.sum(jnp.sin(outs)) + jnp.sum(state * state)

    with ad.config.override(cpu=CPUS[seed % len(CPUS)]):
        value, gradients = ad.jit(ad.value_and_grad(scanned, (0, 1, 2)))(*args)
    assert math.isclose(value, plain(*args), rel_tol=1e-11, abs_tol=1e-12)
    directions = [rng.normal(size=x.shape) for x in args]
    up, down = (
        plain(*(x + h * d for x, d in zip(args, directions, strict=True))) for h in (1e-6, -1e-6)
    )
    slope = sum(map(np.vdot, gradients, directions))
    assert math.isclose(slope, (up - down) / 2e-6, rel_tol=1e-6, abs_tol=1e-7)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8, np.int32, np.uint64, np.bool_])
@pytest.mark.parametrize("size", [5, 13, 50])
def test_carries_of_each_dtype_through_a_while_loop_and_a_branch(dtype, size):
    x = (np.arange(size) % 3).astype(dtype)

    def step(xp, a, b, is_even):
        return (xp.maximum(a[::-1], b), a) if is_even else (b, xp.minimum(a, xp.roll(b, 1)))

    def body(carry):
        i, a, b = carry
        sides = (lambda even=even: step(jnp, a, b, even) for even in (True, False))
        return i + 1, *lax.cond(i % 2 == 0, *sides)

    want = x, np.roll(x, 1)
    got = ad.jit(lambda *c: lax.while_loop(lambda c: c[0] < 5, body, (0, *c))[1:])(*want)
    for i in range(5):
        want = step(np, *want, i % 2 == 0)
    np.testing.assert_array_equal(got, want)


#: Each moves the elements of two matrices of one shape, and keeps that shape.
MOVES = [
    lambda xp, a, b: a.T.reshape(a.shape),
    lambda xp, a, b: xp.tril(a) + xp.triu(b.T.reshape(a.shape), 1),
    lambda xp, a, b: xp.where(np.tri(*a.shape, dtype=bool), a.T.reshape(a.shape), b),
    lambda xp, a, b: xp.stack([a, b], -1).reshape(2, *a.shape)[1],
    lambda xp, a, b: xp.stack([a, b, a, b[::-1]], -1).reshape(4, *a.shape)[2],
    lambda xp, a, b: xp.concatenate([a, b, a]).ravel()[1::3].reshape(a.shape),
    lambda xp, a, b: xp.roll(a, 1, 1)[::-1],
    lambda xp, a, b: xp.pad(a, ((0, 1), (2, 0)))[1:, :-2],
    lambda xp, a, b: xp.maximum(a, b[:1]),
    lambda xp, a, b: set_row(xp, a, -1, b[0, ::-1]),
]


@pytest.mark.parametrize("seed", range(30))
def test_shuffles_of_each_width(seed):
    rng = np.random.default_rng(seed)
    dtype = rng.choice([np.int8, np.int16, np.int32, np.int64, np.float32, np.float64])
    shape = tuple(rng.choice([2, 3, 4, 4, 4, 8], 2).tolist())
    plan = [(MOVES[rng.integers(len(MOVES))], *rng.integers(2 + k, size=2)) for k in range(5)]

    def step(xp, state, row):
        values = [state, row]
        for move, first, second in plan:
            values.append(move(xp, values[first], values[second]))
        return values[-1], values[-2]

    def scanned(state, rows):
        state, first = step(jnp, state, rows[0])
        return first, *lax.scan(lambda *x: step(jnp, *x), state, rows[1:])

    state, rows = (rng.integers(1, 100, s).astype(dtype) for s in (shape, (STEPS, *shape)))
    with ad.config.override(cpu=CPUS[seed % len(CPUS)]):
        first, last, others = ad.jit(scanned)(state, rows)
    for row, got in zip(rows, [first, *others], strict=True):
        state, want = step(np, state, row)
        np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(last, state)


@pytest.mark.parametrize("size", [2, 4, 6])
def test_zero_absorbs_an_infinity_in_a_small_product(size):
    w = np.eye(size)
    w[0, -1] = np.inf

    def f(x):
        return lax.scan(lambda _, row: (None, (row @ w)[:, :-1].sum()), None, x)[1].sum()

    want = np.ones((3, size, size))
    want[..., -1] = 0
    np.testing.assert_array_equal(ad.jit(ad.grad(f))(np.ones((3, size, size))), want)
