"""A Python integer never wraps around into the dtype of a narrower array."""

import itertools
import operator

import numpy as np
import pytest
import scipy.special

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import lax, nn

ARRAYS = [np.uint8([1, 50, 255]), np.int16([-32768, 3, 32767])]
OUTSIDE = [65536, -40000]


def every_way(f, x, k):
    """Eagerly, under `jit` with a constant, and under `jit` with a traced integer."""
    yield lambda: f(jnp.asarray(x), k)
    yield lambda: ad.jit(lambda x: f(x, k))(x)
    yield lambda: ad.jit(f)(x, k)


def assert_right(f, reference, rtol=0.0):
    for x, k in zip(ARRAYS, OUTSIDE, strict=True):
        with np.errstate(all="ignore"):
            wanted = reference(x.astype(float), k)
        for compute in every_way(f, x, k):
            np.testing.assert_allclose(np.asarray(compute(), float), wanted, rtol, rtol)


@pytest.mark.parametrize(
    "name",
    """divide hypot arctan2 logaddexp copysign heaviside isclose
    equal not_equal less less_equal greater greater_equal""".split(),  # noqa: SIM905
)
def test_function_of_floats_or_truth(name):
    def both_orders(xp):
        return lambda x, k: xp.stack([getattr(xp, name)(x, k), getattr(xp, name)(k, x)])

    assert_right(both_orders(jnp), both_orders(np), 1e-6)


@pytest.mark.parametrize(
    "f",
    [
        lambda xp, x, k: x / k + k / x,
        lambda xp, x, k: (x < k) | (k == x),
        lambda xp, x, k: xp.clip(x, -abs(k), abs(k)),
        lambda xp, x, k: xp.fmin(xp.fmax(x, -abs(k)), abs(k)),
        lambda xp, x, k: x // abs(k),
        lambda xp, x, k: xp.fmod(x, abs(k)),
        lambda xp, x, k: xp.max(x, initial=-abs(k)),
        lambda xp, x, k: xp.searchsorted(x, k),
        lambda xp, x, k: xp.linspace(x, k, 3),
        lambda xp, x, k: xp.interp(k, x, x),
        lambda xp, x, k: xp.polyval(x, k),
        lambda xp, x, k: xp.trapezoid(xp.ones_like(x), x[::-1]),
        lambda xp, x, k: xp.trapezoid(x[1:], dx=k),
    ],
)
def test_result_that_fits_is_right(f):
    assert_right(lambda x, k: f(jnp, x, k), lambda x, k: f(np, x, k), 1e-5)


@pytest.mark.parametrize(
    "f",
    [
        operator.add,
        operator.mul,
        lambda x, k: k - x,
        lambda x, k: k // x,
        lambda x, k: k**x,
        lambda x, k: x | k,
        lambda x, k: x + jnp.where(x > 1, k, 0),
        jnp.maximum,
        jnp.append,
        jnp.full_like,
        lambda x, k: jnp.where(x > 1, x, k),
        lambda x, k: jnp.pad(x, 1, constant_values=k),
        lambda x, k: jnp.take(x, np.array([7]), fill_value=k),
        lambda x, k: x.at[0].set(k),
        lambda x, k: x.at[0].add(k),
        lambda x, k: x.at[0].max(k),
        lambda x, k: lax.pad(x, k, [(1, 0, 0)]),
        lambda x, k: lax.dynamic_update_slice(x[0], k, ()),
        lambda x, k: lax.scan(lambda _, y: (y, None), k, x),
        lambda x, k: lax.cond(x[0] > 0, lambda: k, lambda: x[0]),
    ],
)
def test_result_that_cannot_fit_is_refused(f):
    for compute in every_way(f, ARRAYS[0], 300):
        with pytest.raises((OverflowError, AssertionError), match="does not fit uint8"):
            compute()


def test_traced_integer_is_checked_against_32_bits():
    add = ad.jit(jnp.add)
    assert add(np.int32(1), 2**30) == 2**30 + 1
    with pytest.raises(AssertionError, match="does not fit int32"):
        add(np.int32(1), 2**32)


def test_numpys_running_sum_of_traced_bytes_widens():
    assert ad.jit(lambda x: np.cumsum(x))(np.uint8([200, 200])).tolist() == [200, 400]


def test_idioms_that_wrap_on_purpose(run):
    def f(x, y):
        return x & ~1, x + -1, x % 256, x >> 256, y & 0xFFFFFFFF, x.at[0].add(-1)

    x, y = jnp.array([3, 255], np.uint8), jnp.array([-2, 5], np.int32)
    wanted = [[2, 254], [2, 254], [3, 255], [0, 0], [-2, 5], [2, 255]]
    assert [z.tolist() for z in run(f)(x, y)] == wanted


def test_largest_integers_compare_exactly(run):
    unsigned, signed = [0, 2**63 - 1, 2**63, 2**64 - 1], [-1, 0, 2**63 - 2, 2**63 - 1]
    a, b = jnp.array(unsigned, np.uint64)[:, None], jnp.array(signed)
    for compare in (operator.lt, operator.eq, operator.ge):
        wanted = [[compare(p, q) for q in signed] for p in unsigned]
        assert run(compare)(a, b).tolist() == wanted
    assert run(lambda a: a[:, 0] == 2**64 - 1)(a).tolist() == [False, False, False, True]


def test_narrow_indices_and_offsets(run):
    x, index = np.arange(300), np.uint8([100, 255])
    for mode in ("wrap", "clip"):
        assert run(lambda i, m=mode: jnp.take(x, i, mode=m))(index).tolist() == [100, 255]
    assert run(lambda k: jnp.roll(x, k))(np.uint64(1))[0] == 299
    assert run(lambda m: jnp.diagonal(m, np.uint8(1)))(x[:4].reshape(2, 2)).tolist() == [1]
    assert run(lambda i: lax.switch(i, [lambda: 0, lambda: 1]))(np.uint64(2**63)) == 1


def test_functions_that_subtract_from_bytes():
    x = np.uint8([0, 1, 2])
    np.testing.assert_array_equal(ad.scipy.special.logit(x), scipy.special.logit(x))
    assert nn.hard_tanh(x).tolist() == [0, 1, 1]


def test_power_overflows_as_a_product_does():
    bases, exponents = np.array([[2], [3], [-1]]), np.array([62, 64, 65, 2**40 + 1])
    assert jnp.power(bases, exponents).tolist() == np.power(bases, exponents).tolist()


def test_polynomial_of_integers_is_exact():
    assert int(jnp.polyval(np.int8([3, 1]), np.array(2**55 + 1))) == 3 * 2**55 + 4


@pytest.mark.parametrize(
    ("low", "high", "dtype"),
    [(2**63, 2**64 - 1, np.uint64), (-5, 2**63 + 9, np.uint64), (2**62, 2**64 - 1, np.int64)],
)
def test_random_integers_of_64_bits(low, high, dtype):
    draws = ad.random.randint(ad.random.key(1), (50,), low, high, dtype).tolist()
    assert len(set(draws)) == 50 and low <= min(draws) and max(draws) < high


def test_elements_promote_alike_in_and_out_of_jit():
    def f(a, b):
        return a[0] * b, a[0] * b[1], a[0] / 2, a[0] * 0.5 * b, np.int64(2) + b, a[1] + 1

    for first, second in itertools.permutations(["int64", "uint8", "float32"], 2):
        a, b = jnp.ones(2, first), jnp.ones(2, second)
        assert [y.dtype for y in f(a, b)] == [y.dtype for y in ad.jit(f)(a, b)]
