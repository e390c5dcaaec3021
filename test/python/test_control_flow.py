import numpy as np
import pytest
from helpers import assert_close, differences, normal

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import lax


def doubling(x):
    """`x` times the power of 2 that first takes it to 10, squared."""
    return lax.while_loop(lambda y: y < 10, lambda y: 2 * y, x) ** 2


def test_while_loop_in_reverse_mode(run):
    assert run(ad.value_and_grad(doubling))(3.0) == (144, 96)
    assert run(ad.grad(ad.grad(doubling)))(3.0) == 32
    assert run(ad.grad(doubling))(11.0) == 22


def test_nested_while_loops_of_any_length():
    def repeat(count, step, y):
        return lax.while_loop(lambda c: c[0] < count, lambda c: (c[0] + 1, step(*c)), (0, y))[1]

    def two_deep(count, x, y):
        def step(j, z):
            return jnp.sin(z) + 0.1 * x * z[::-1]

        return repeat(count, lambda i, y: 1.1 * repeat(i % 3 * 9, step, y), y)

    def three_deep(x):
        return repeat(3, lambda i, y: two_deep(17 * i, x, y) + x, x)

    x = np.array([0.3, -0.8])
    ad.check_grads(ad.jit(three_deep), (x,), order=1)
    ad.check_grads(ad.jit(ad.grad(lambda x: two_deep(20, x, x).sum())), (x,), order=1)


def test_while_loop_under_vmap(run):
    assert run(ad.vmap(ad.grad(doubling)))(np.array([3.0, 11.0, 1.0])).tolist() == [96, 22, 512]


def test_traced_bounds(run):
    gradient = run(
        ad.grad(lambda x, low, high: lax.fori_loop(low, high, lambda i, y: y * x + i, x))
    )
    assert [gradient(2.0, *bounds) for bounds in [(1, 3), (3, 1), (np.int32(0), np.int32(1))]] == [
        13,
        1,
        4,
    ]


@pytest.mark.parametrize("checkpoint", [None, "sqrt", "log"])
def test_scan_with_a_closure(run, checkpoint):
    xs = normal(11, 3)

    def total(w):
        last, ys = lax.scan(
            lambda h, x: (jnp.tanh(w @ h + x), h[0]), xs[0], xs, checkpoint=checkpoint
        )
        return last.sum() + ys @ ys

    def reference(w):
        h, total = xs[0], 0
        for x in xs:
            h, total = np.tanh(w @ h + x), total + h[0] ** 2
        return h.sum() + total

    w = normal(3, 3)
    assert_close(run(ad.value_and_grad(total))(w), (reference(w), differences(reference, w)), 1e-7)


def test_scan_of_empty_rows(run):
    def total(x):
        last, ys = lax.scan(lambda c, row: (c * x + row.sum(), c * row), x, np.ones((2, 0)))
        return last + ys.sum()

    assert run(ad.value_and_grad(total))(2.0) == (8, 12)


def test_python_scalar_in_a_carry_takes_the_bodys_dtype(run):
    total, _ = run(lambda xs: lax.scan(lambda c, x: (c + x, None), 0, xs))(
        np.full(3, 0.5, np.float32)
    )
    assert (total, total.dtype) == (1.5, np.float32)


def test_branch_not_taken_has_no_say(run):
    f = ad.value_and_grad(lambda x: lax.cond(x > 0, jnp.log, lambda x: -x, x))
    assert [run(f)(x) for x in (1.0, -2.0)] == [(0, 1), (2, -1)]
    assert_close(run(ad.vmap(f))(np.array([1.0, -2.0])), (np.array([0, 2]), np.array([1, -1])))


def test_switch_clamps(run):
    f = run(ad.grad(lambda x, i: lax.switch(i, [lambda: x, lambda: x * x, lambda: 1.0])))
    assert [f(3.0, i) for i in (-4, 0, 1, 2, 9)] == [1, 1, 6, 0, 0]


def test_loops_as_plain_python():
    def step(c, x):
        return (c + x if x > 0 else c), c

    with ad.disable_jit():
        assert_close(
            lax.scan(step, 0.0, np.array([1.0, -1.0, 2.0]), reverse=True),
            (3.0, np.array([2.0, 2.0, 0.0])),
        )
        assert ad.grad(doubling)(3.0) == 96
        assert lax.cond(True, lambda: 1, lambda: "never traced") == 1


def test_window_with_any_function(run):
    pooled = run(lambda x: lax.reduce_window(x, -jnp.inf, jnp.logaddexp, (2,), (2,)))(normal(5))
    assert_close(pooled, np.logaddexp(normal(5)[0:4:2], normal(5)[1:4:2]))


def test_vmap_axes(run):
    def f(p, scale, *, shift):
        return {"y": p["x"] * p["w"] * scale + shift, "shared": 2 * p["w"], "constant": 1.0}

    x, w, shift = normal(3, 5), normal(3), normal(5)
    g = ad.vmap(f, ({"x": -1, "w": None}, None), {"y": 1, "shared": None, "constant": 0})
    wanted = {"y": x * w[:, None] * 2 + shift, "shared": 2 * w, "constant": np.ones(5)}
    assert_close(run(g)({"x": x, "w": w}, 2.0, shift=shift), wanted)


def test_vmap_nests_and_closes_over_batches(run):
    x, y = normal(3), normal(4)
    assert_close(run(ad.vmap(lambda a: ad.vmap(lambda b: a - b)(y)))(x), x[:, None] - y)


def test_vmap_of_nothing(run):
    assert run(ad.vmap(jnp.sum))(np.ones((0, 3))).shape == (0,)
    assert run(ad.vmap(lambda: 2.0, axis_size=3))().tolist() == [2, 2, 2]


def test_vmap_of_nothing_slices_and_updates(run):
    def f(row):
        return lax.dynamic_update_slice(row, row[1:2], (0,))

    assert run(ad.vmap(ad.jacrev(f)))(np.ones((0, 3))).shape == (0, 3, 3)


@pytest.mark.parametrize("dynamic_axes", [1, {"rows": 0, "columns": 1}])
def test_vmap_of_nothing_keeps_dynamic_sizes(dynamic_axes):
    def column_sums(x):
        return ad.vmap(lambda row: lax.cond(row[0] > 0, jnp.sin, jnp.cos, row))(x).sum(0)

    f = ad.jit(lambda x: ad.jvp(column_sums, (x,), (x,)), dynamic_axes=dynamic_axes)
    assert_close(f(np.ones((0, 3))), (np.zeros(3), np.zeros(3)))
    assert_close(f(np.ones((2, 3))), (np.full(3, 2 * np.sin(1)), np.full(3, 2 * np.cos(1))))


def test_vmap_keeps_shared_values_concrete():
    assert ad.vmap(lambda x, n: x * n if n > 1 else x, (0, None))(np.ones(2), 3).tolist() == [3, 3]


def test_per_example_gradients(run):
    w, xs = normal(3), normal(5, 3)
    got = run(ad.vmap(ad.grad(lambda w, x: jnp.sin(w @ x)), (None, 0)))(w, xs)
    assert_close(got, np.cos(xs @ w)[:, None] * xs)


def test_shared_result_of_a_batched_jvp(run):
    x = normal(3)
    got = run(
        lambda x: ad.vmap(lambda t: ad.jvp(jnp.sin, (x,), (t,)), out_axes=(None, 0))(np.eye(3))
    )(x)
    assert_close(got, (np.sin(x), np.diag(np.cos(x))))
    with pytest.raises((ValueError, AssertionError), match="out_axes is None"):
        run(lambda x: ad.vmap(lambda t: ad.jvp(jnp.sin, (x,), (t,)), out_axes=None)(np.eye(3)))(x)


def test_batched_while_loop_without_jit():
    with ad.disable_jit():
        doubled = ad.vmap(lambda x: lax.while_loop(lambda y: y < 9, lambda y: 2 * y, x))
        assert doubled(np.array([1, 5])).tolist() == [16, 10]
