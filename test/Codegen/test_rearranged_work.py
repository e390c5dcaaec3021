"""Work that the back end moves, repeats or lays out otherwise, against NumPy and differences."""

import platform

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import lax
from mlir_ad.scipy import special

CPUS = ["", "x86-64-v3"] if platform.machine() == "x86_64" else [""]


@pytest.fixture(params=CPUS, autouse=True)
def each_cpu(request):
    with ad.config.override(cpu=request.param):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def check(f, rng, *args):
    """`f(xp, *args)` is a scalar, and is differentiated in all of its arguments."""
    positions = tuple(range(len(args)))
    value, gradients = ad.jit(ad.value_and_grad(lambda *a: f(jnp, *a), positions))(*args)
    assert_allclose(value, f(np, *args), rtol=1e-10)
    directions = [rng.normal(size=x.shape) for x in args]
    up, down = (
        f(np, *(x + h * d for x, d in zip(args, directions, strict=True))) for h in (1e-5, -1e-5)
    )
    assert_allclose(sum(map(np.vdot, gradients, directions)), (up - down) / 2e-5, rtol=1e-6)


def repeat(xp, step, state, xs):
    if xp is jnp:
        return lax.scan(lambda s, x: (step(s, x), None), state, xs)[0]
    for x in xs:
        state = step(state, x)
    return state


def scatter(xp, how, table, index, values):
    if xp is jnp:
        return getattr(table.at[index], how)(values)
    table = table.copy()
    if how == "add":
        np.add.at(table, index, values)
    else:
        table[index] = values
    return table


@pytest.mark.parametrize("size", [70, 1001, 150_003])
def test_chained_shifts(size, rng):
    def f(xp, y, rate):
        def slope(y):
            return rate * xp.pad(y[:-1], (1, 0), constant_values=1) - xp.pad(y[2:], (0, 2)) / 3

        def step(y, h):
            a = slope(y)
            b = slope(y + h * a)
            return y + h * (a + b + slope(y + h * b))

        return xp.mean(xp.sin(repeat(xp, step, y, np.array([0.1, 0.2, 0.3]))))

    check(f, rng, *rng.uniform(0.5, 1, (2, size)))


@pytest.mark.parametrize("shape", [(9, 131), (401, 403)])
def test_chained_stencils_on_a_grid(shape, rng):
    def f(xp, u, weight):
        def blur(u):
            v = xp.pad(xp.log(u) * weight, 1)
            return 3 + v[2:, 1:-1] + v[:-2, 1:-1] - v[1:-1, 2:] / 2 + v[1:-1, :-2]

        return xp.mean(blur(blur(u)) ** 2)

    check(f, rng, rng.uniform(1, 2, shape), rng.uniform(0.1, 0.3, shape))


def test_invariant_parts_of_a_step(rng):
    index = rng.integers(300, size=300)

    def f(xp, state, data, matrix):
        gammaln = special.gammaln if xp is jnp else scipy.special.gammaln

        def step(s, x):
            pull = xp.tanh(matrix @ s[:7]) * gammaln(data)
            return s / 2 + x * xp.exp(data[index]) + pull + (pull @ matrix).sum() / 300

        return xp.sum(repeat(xp, step, state, np.linspace(0, 1, 5)) ** 2)

    check(f, rng, rng.normal(size=300), rng.uniform(1, 2, 300), rng.normal(size=(300, 7)))


def test_loop_without_steps_divides_by_no_zero_and_reads_nothing_out_of_range():
    module = ad.parse("""
        !ints = tensor<100xi32>
        func.func @f(%a: !ints, %b: !ints, %at: index, %n: index) -> !ints {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %y = scf.for %i = %c0 to %n step %c1 iter_args(%s = %a) -> !ints {
            %element = tensor.extract %a[%at] : !ints
            %all = tensor.splat %element : !ints
            %quotients = arith.divsi %a, %b : !ints
            %terms = arith.muli %quotients, %all : !ints
            %next = arith.addi %s, %terms : !ints
            scf.yield %next : !ints
          }
          return %y : !ints
        }""")
    a = np.arange(100, dtype=np.int32)
    assert_array_equal(module.f(a, 0 * a, 2**40, 0), a)
    assert_array_equal(module.f(a, 0 * a + 3, 2, 2), a + 4 * (a // 3))


@pytest.mark.parametrize("stop", [0, 3, 9])
def test_update_that_one_condition_keeps_or_drops(stop, rng):
    def f(xp, xs, buffer):
        def step(b, i):
            written = scatter(xp, "set", b, i, xp.tanh(xs[i] + b[i - 1]))
            b = xp.where(i < stop, scatter(xp, "set", written, 5 - i, xs[i]), b)
            return xp.where(i % 2 == 0, b, scatter(xp, "add", b, 0, xs[i]))

        return xp.sum(repeat(xp, step, buffer, np.arange(6)) ** 3)

    check(f, rng, *rng.normal(size=(2, 6, 20)))


@pytest.mark.parametrize("rows", [[4, 1, 4, 9], [9, 9, 8], [7, 4, -9, -1, 4, 5], [0, 9]])
@pytest.mark.parametrize("width", [1, 40])
def test_setting_rows_that_repeat_or_lie_outside(rows, width, rng):
    rows = np.array(rows)
    kept = (rows >= -5) & (rows < 5)

    def f(xp, table, values, index=rows):
        if xp is np:
            index, values = index[kept], values[kept]
        return xp.sum(xp.sin(scatter(xp, "set", table, index, values + table[index])))

    table, values = rng.normal(size=(5, width)), rng.normal(size=(len(rows), width))
    check(f, rng, table, values)
    assert_allclose(ad.jit(lambda *a: f(jnp, *a))(table, values, rows), f(np, table, values))


@pytest.mark.parametrize("width", [1, 3, 100])
def test_unrolled_loop_over_many_rows(width, rng):
    def f(xp, x):
        state, states = x[0], []
        for i in [*range(1, 40), 7, 7, 0]:
            state = xp.sin(state) * x[i] + 0.5
            states.append(state)
        return xp.sum(xp.stack(states) ** 2)

    check(f, rng, rng.normal(size=(40, width)))


def test_scatters_into_tiny_and_shared_tables(rng):
    first, second = rng.integers(50, size=(2, 5003))
    kinds = rng.integers(2, size=50)

    def f(xp, points, table):
        d = points[first] - points[second]
        energy = table[kinds[first], kinds[second]] * xp.exp(-xp.sum(d * d, -1))
        return xp.sum(scatter(xp, "add", xp.zeros(50), first, energy) ** 2)

    check(f, rng, rng.normal(size=(50, 3)), rng.normal(size=(2, 2)))


def test_products_whose_results_are_read_transposed(rng):
    def f(xp, h, w):
        def step(h, x):
            gates = w @ h.T
            return xp.tanh(gates[:24].T * x + gates[24:].T) + h / 2

        return xp.sum(repeat(xp, step, h, np.arange(3.0)) ** 2)

    check(f, rng, rng.normal(size=(19, 24)), rng.normal(size=(48, 24)) / 5)


def test_pairs_with_a_cross_product(rng):
    def f(xp, x, y):
        d = x[:, None] - y
        return xp.sum((xp.cross(y, d) / xp.sum(d * d, -1, keepdims=True)).sum(1) ** 2)

    check(f, rng, rng.normal(size=(203, 3)), 5 + rng.normal(size=(301, 3)))


def test_while_loop_whose_carries_swap_and_are_partly_unused(rng):
    def step(carry):
        i, a, b, c = carry
        return i + 1, a * 0.5 + i, c, b + 1

    carry = 0, *rng.normal(size=(3, 500))
    _, a, _, c = ad.jit(lambda *c: lax.while_loop(lambda c: c[0] < 5, step, (0, *c)))(*carry[1:])
    only_c = ad.jit(lambda *c: lax.while_loop(lambda c: c[0] < 5, step, (0, *c))[3])(*carry[1:])
    for _ in range(5):
        carry = step(carry)
    assert_array_equal([a, c, only_c], [carry[1], carry[3], carry[3]])


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 1])
def test_costly_side_of_a_selection_that_few_lanes_take(share, rng):
    x = rng.uniform(0, 1, 5003)

    def f(xp, x):
        return xp.where(x < share, xp.sin(xp.exp(xp.log1p(x))), xp.cos(xp.tanh(x)))

    assert_allclose(ad.jit(lambda x: f(jnp, x))(x), f(np, x), rtol=1e-14)


@pytest.mark.parametrize("threads", [1, 3, 16])
def test_code_for_two_threads_runs_on_others(threads, rng):
    x, w = rng.normal(size=(3001, 40)), rng.normal(size=(40, 50)) / 6
    gradient = ad.jit(ad.grad(lambda w, x: jnp.sum(jnp.tanh(x @ w))))
    before = ad.config.read("threads")
    try:
        ad.config.update("threads", 2)
        gradient(w, x)
        ad.config.update("threads", threads)
        results = [gradient(w, x) for _ in range(20)]
    finally:
        ad.config.update("threads", before)
    assert_allclose(results[0], x.T @ (1 / np.cosh(x @ w) ** 2), rtol=1e-10, atol=1e-11)
    assert_array_equal(results, [results[0]] * 20)
