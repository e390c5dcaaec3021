"""The error of a sum does not grow with its length.

Equal terms are the worst case, since their rounding errors all point one way. A running sum in f32
misses each of these values by 1e-4 or more.
"""

import ml_dtypes
import numpy as np
import pytest

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import lax

TENTH = np.float32(0.1)
TOLERANCE = 1e-5


@pytest.fixture(params=[1, 3], autouse=True)
def threads(request):
    before = ad.config.read("threads")
    ad.config.update("threads", request.param)
    yield
    ad.config.update("threads", before)


@pytest.fixture(params=["static", "dynamic"])
def compiled(request):
    """Leaves the first size of the first argument open, or nothing."""

    def run(function, *arguments):
        axes = (0, *[None] * (len(arguments) - 1)) if request.param == "dynamic" else None
        return ad.jit(function, dynamic_axes=axes)(*arguments)

    return run


def tenths(*shape):
    return np.full(shape, TENTH)


def assert_is(got, want):
    np.testing.assert_allclose(got, want, rtol=TOLERANCE)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((3_000_001,), 0),
        ((300_001, 3), 0),
        ((100_003, 37), 0),
        ((3, 1_000_003), 1),
        ((2, 100_001, 9), 1),
        ((100_001, 3, 5), (0, 2)),
        ((301, 2, 307, 11), (0, 2)),
    ],
)
def test_means(compiled, shape, axes):
    x = tenths(*shape)
    assert_is(compiled(lambda x: jnp.mean(x, axes), x), TENTH)
    assert_is(jnp.mean(x, axes), TENTH)


def test_each_total_keeps_its_own_terms(compiled):
    x = np.random.default_rng(0).random((2001, 3, 1003), np.float32)
    axes = [0, 2, (0, 1), (0, 2), None]
    sums = compiled(lambda x: [jnp.sum(jnp.sqrt(x), axis) for axis in axes], x)
    for got, axis in zip(sums, axes, strict=True):
        assert_is(got, np.sqrt(x).sum(axis, np.float64))


def test_sum_of_a_box(compiled):
    assert_is(compiled(lambda x: jnp.mean(x[1:, 1:, 1:]), tenths(200, 200, 200)), TENTH)


def test_deviation_of_columns_far_from_zero(compiled):
    x = np.random.default_rng(0).normal(1000, 1, (2_000_000, 2)).astype(np.float32)
    assert_is(compiled(lambda x: jnp.std(x, 0), x), x.std(0, np.float64))


def test_channel_means_of_bytes():
    images = np.random.default_rng(0).integers(0, 256, (5000, 32, 32, 3), np.uint8)
    assert_is(jnp.mean(images, (0, 1, 2)), images.mean((0, 1, 2)))


def test_doubles(compiled):
    got = compiled(lambda x: jnp.mean(x, 0), np.full((2_000_000, 2), 0.1))
    np.testing.assert_allclose(got, 0.1, rtol=1e-13)


def test_sums_that_are_not_finite(compiled):
    x = np.full((5000, 4), -0.0, np.float32)
    x[700, :3], x[3000, 1] = [np.inf, np.inf, np.nan], -np.inf
    for got in compiled(lambda x: (x.sum(0), jnp.stack([x[:, i].sum() for i in range(4)])), x):
        np.testing.assert_array_equal(got, [np.inf, np.nan, np.nan, 0])


def test_products(compiled):
    x = tenths(4_000_000, 2)
    assert_is(compiled(lambda x: x.T @ x, x), 4e6 * float(TENTH) ** 2)
    assert_is(compiled(lambda x: x[:, 0] @ x, x), 4e6 * float(TENTH) ** 2)


def test_gradient_of_a_filter(compiled):
    def gradient(x, w):
        return ad.grad(lambda w: lax.conv(x, w, (1, 1), "VALID").sum() * TENTH)(w)

    x, w = tenths(60_000, 2, 3, 3), tenths(2, 2, 2, 2)
    assert_is(compiled(gradient, x, w), 60_000 * 4 * float(TENTH) ** 2)


def test_gradients_of_a_layer(compiled):
    def gradient(x, p):
        return ad.grad(lambda p: jnp.sum(jnp.maximum(x @ p[0] + p[1], 0)) * TENTH)(p)

    weights, bias = compiled(gradient, tenths(1_000_000, 4), (tenths(4, 8), tenths(8)))
    assert_is(weights, 1e6 * float(TENTH) ** 2)
    assert_is(bias, 1e6 * float(TENTH))


@pytest.mark.parametrize("row", [(), (20,)])
@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_gradient_of_a_gather(compiled, row, dtype):
    def gradient(positions, table):
        return ad.grad(lambda table: jnp.sum(table[positions].real * TENTH))(table)

    positions = np.arange(300_000) % 3 * 2
    got = compiled(gradient, positions, np.ones((7, *row), dtype))
    assert_is(got.T, np.broadcast_to(np.bincount(positions, minlength=7) * TENTH, got.T.shape))


def test_batch_of_scatters(compiled):
    def count(positions):
        return jnp.zeros(5, np.float32).at[positions].add(TENTH)

    positions = np.arange(3)[:, None] + np.arange(200_000) % 2
    want = [np.bincount(row, minlength=5) * TENTH for row in positions]
    assert_is(compiled(ad.vmap(count), positions), want)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
@pytest.mark.parametrize("optimize", [True, False])
def test_gradient_of_a_broadcast(compiled, dtype, optimize):
    def gradient(x, bias):
        return ad.grad(lambda bias: jnp.sum((x + bias).real * TENTH))(bias)

    with ad.config.override(optimize=optimize):
        got = compiled(gradient, np.ones((300_000, 2), dtype), np.ones(2, dtype))
    assert_is(got, 3e5 * float(TENTH))


STEPS = {
    "scalar": ((), lambda w, i: w),
    "tensor": ((300,), lambda w, i: w.sum()),
    "element": ((4,), lambda w, i: w[i % 4] * 4),
    "slice": ((2, 12), lambda w, i: w[i % 2].sum() * 2),
    "branch": ((12,), lambda w, i: lax.cond(i % 2 == 0, lambda: 2 * w.sum(), lambda: w[0] * 0)),
    "inner loop": ((12,), lambda w, i: lax.fori_loop(0, 12, lambda j, c: c + w[j], w[0] * 0)),
}


@pytest.mark.parametrize("name", STEPS)
def test_gradient_of_a_loop(compiled, name):
    shape, term = STEPS[name]

    def total(w, xs):
        def step(state, x):
            return (state[0] + 1, state[1] + x * term(w, state[0])), None

        return lax.scan(step, (0, np.float32(0)), xs)[0][1]

    got = compiled(lambda xs, w: ad.grad(total)(w, xs), tenths(100_000), tenths(*shape))
    assert_is(got, 1e5 * float(TENTH))


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_gradient_of_a_loop(name, dtype):
    """A sum of ones stalls at 256 in bf16, and at 2048 in f16."""
    shape, term = STEPS[name]

    def total(w):
        return lax.fori_loop(
            0, 12288, lambda i, c: c + term(w, i).astype(np.float32), np.float32(0)
        )

    assert (ad.jit(ad.grad(total))(np.ones(shape, dtype)) == 12288).all()


def test_half_precision_gradient_of_many_uses():
    def total(w):
        return sum(jnp.sum(w * scale) for scale in [1] * 16 + [512] + [1] * 16)

    assert (ad.jit(ad.grad(total))(np.ones(3, ml_dtypes.bfloat16)) == 544).all()
