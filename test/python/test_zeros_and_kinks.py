"""Where a zero meets a pole, and at the kink of `abs`. docs/numerics.md has the rules."""

import functools
import itertools
import platform

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import lax
from mlir_ad.scipy import special

MODES = [ad.jacfwd, ad.jacrev]


def assert_right_or_nan(got, want):
    got, want = np.broadcast_arrays(got, want)
    assert_allclose(got[~np.isnan(got)], want[~np.isnan(got)], atol=1e-12)


def first_derivatives(run, f, x):
    return [run(mode(f))(x) for mode in MODES]


def second_derivatives(run, f, x):
    return [run(outer(inner(f)))(x) for outer, inner in itertools.product(MODES, MODES)]


def with_jvp(f, slope):
    custom = ad.custom_jvp(f)
    custom.defjvps(lambda dx, y, x: slope(dx, x, y))
    return custom


def with_vjp(f, slope):
    custom = ad.custom_vjp(f)
    custom.defvjp(lambda x: (f(x), x), lambda x, dy: (dy * slope(x),))
    return custom


def in_loop(f):
    return lambda x: lax.scan(lambda c, _: (f(c), None), x, None, 1)[0]


def in_while(f):
    return lambda x: lax.while_loop(lambda c: c[0] < 1, lambda c: (c[0] + 1, f(c[1])), (0, x))[1]


def in_branch(f):
    return lambda x: lax.cond(x < 5, f, lambda x: x, x)


def in_batch(f):
    return lambda x: ad.vmap(f)(jnp.stack([x, x + 1]))[0]


WRAPPERS = [ad.jit, ad.checkpoint, in_loop, in_while, in_branch, in_batch]

#: Each has this slope at 0, which the chain rule gets as 0 times infinity.
HIDDEN_SLOPES = {
    "product of roots": (lambda x: jnp.sqrt(x) * jnp.sqrt(x), 1),
    "cosine of a root": (lambda x: jnp.cos(jnp.sqrt(x)), -0.5),
    "exponential of a logarithm": (lambda x: jnp.exp(jnp.log(x)), 1),
    "terms that cancel": (lambda x: jnp.exp(jnp.sqrt(x)) - jnp.sqrt(x), 0.5),
    "terms of one root that cancel": (lambda x: (1 + (r := jnp.sqrt(x))) * jnp.exp(-r), -0.5),
    "flat factor with a pole of its own": (lambda x: jnp.cbrt(x) * jnp.cbrt(x * x), 1),
    "power": (lambda x: (x**0.25) ** 4, 1),
    "reciprocals": (lambda x: 1 / (1 + 1 / x), 1),
    "negative power": (lambda x: jnp.arctan(x**-1), -1),
    "inverse root": (lambda x: 1 / lax.rsqrt(x) ** 2, 1),
    "inverse cosine": (lambda x: jnp.cos(jnp.arccos(1 - x)), -1),
    "inverse tangent": (lambda x: jnp.tanh(jnp.arctanh(1 - x)), -1),
    "polar coordinates": (lambda x: jnp.hypot(x, 0.0) * jnp.cos(jnp.arctan2(0.0, x)), 1),
    "complex root": (lambda x: jnp.cos(jnp.sqrt(x + 0j)).real, -0.5),
    "matrix product": (lambda x: ((r := jnp.sqrt(x) * jnp.ones((16, 16))) @ r)[0, 0], 16),
    "root with a rule": (lambda x: with_jvp(jnp.sqrt, lambda dx, _, y: dx / (2 * y))(x) ** 2, 1),
    "square with a rule": (lambda x: with_vjp(jnp.square, lambda r: 2 * r)(jnp.sqrt(x)), 1),
}


@pytest.mark.parametrize("name", HIDDEN_SLOPES)
def test_inexact_zero_after_a_pole(name, run):
    f, slope = HIDDEN_SLOPES[name]
    assert_right_or_nan(first_derivatives(run, f, 0.0), slope)


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_pole_and_zero_on_either_side_of_control_flow(wrap, run):
    for f in (lambda x: wrap(jnp.cos)(jnp.sqrt(x)), lambda x: jnp.cos(wrap(jnp.sqrt)(x))):
        assert_right_or_nan(first_derivatives(run, f, 0.0), -0.5)
        masked = lambda x, f=f: jnp.where(x > 0, f(x), 1)  # noqa: E731
        assert first_derivatives(run, masked, 0.0) == [0, 0]


POINTS = np.array([[0.0, 0], [3, 4]])
EXACT_ZEROS = {
    "mask": (lambda x: jnp.where(x > 0, jnp.sqrt(x), 0), 0.0, 0),
    "maximum": (lambda x: jnp.sqrt(jnp.maximum(x, 0)), -1.0, 0),
    "inactive factor": (lambda x: np.array([0, 1]) @ jnp.cos(jnp.sqrt(x)), [0, np.pi**2], 0),
    "element not read": (lambda x: jnp.exp(jnp.log(x))[1], [0.0, 4], [0, 1]),
    "factor without a pole": (lambda x: x * jnp.cos(jnp.sqrt(x)), 0.0, 1),
    "factor whose pole is elsewhere": (lambda x: jnp.log1p(x) * jnp.sqrt(x), 0.0, 0),
    "overflow": (lambda x: 1 / (1 + jnp.exp(-x)), -800.0, 0),
    "norm": (jnp.linalg.norm, [0.0, 0], 0),
    "distances": (
        lambda p: jnp.sum(jnp.sqrt(jnp.sum((p[:, None] - p) ** 2, -1)) ** 2),
        POINTS,
        [[-12, -16], [12, 16]],
    ),
}


@pytest.mark.parametrize("name", EXACT_ZEROS)
def test_exact_zero(name, run):
    f, x, slope = EXACT_ZEROS[name]
    for got in first_derivatives(run, f, np.array(x)):
        assert_allclose(got, slope, atol=1e-12)


def test_pole_spoils_only_its_own_entries(run):
    def likelihood(p):
        return special.logsumexp(jnp.log(p[:2]) - (1 - p[2:]) ** 2 / 2)

    for got in first_derivatives(run, likelihood, np.array([1.0, 0, 0, 1])):
        assert_right_or_nan(got[1], np.exp(0.5))
        assert_allclose(got[[0, 2, 3]], [1, 1, 0])


def test_infinite_slope_stays_infinite(run):
    assert first_derivatives(run, lambda x: -jnp.exp(jnp.sqrt(x)), 0.0) == [-np.inf] * 2


def masked_cosine(x):
    return jnp.where(x > -1, jnp.cos(jnp.sqrt(x * (x + 1))), 1)


#: An inexact zero, an exact one, and no pole.
ARGUMENTS = np.array([0.0, -1, 1])
SLOPES = [np.nan, 0, -1.5 * np.sin(2**0.5) / 2**0.5]


@pytest.mark.parametrize("dynamic_axes", [None, 0])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_every_kind_of_request(dtype, dynamic_axes):
    def slopes(x):
        ones = jnp.ones_like(x)
        push = ad.linearize(masked_cosine, x)[1]
        return (
            ad.jvp(masked_cosine, (x,), (ones,))[1],
            ad.vjp(masked_cosine, x)[1](ones)[0],
            ad.vmap(ad.grad(masked_cosine))(x),
            push(ones),
            ad.linear_transpose(push, x)(ones)[0],
        )

    for got in ad.jit(slopes, dynamic_axes=dynamic_axes)(ARGUMENTS.astype(dtype)):
        assert_allclose(got, SLOPES, 8 * np.finfo(dtype).eps)


def test_tape_of_a_compiled_function():
    assert_allclose(ad.vjp(ad.jit(masked_cosine), ARGUMENTS)[1](np.ones(3))[0], SLOPES)
    assert_allclose(ad.linearize(ad.jit(masked_cosine), ARGUMENTS)[1](np.ones(3)), SLOPES)


def test_side_effects_run_once(capsys):
    def loss(x):
        ad.debug.print("once")
        return jnp.sum(masked_cosine(x))

    assert_allclose(ad.jit(ad.grad(loss))(ARGUMENTS), SLOPES)
    assert capsys.readouterr().out == "once\n"


def test_second_derivatives_at_a_pole(run):
    squared_norm = lambda u: jnp.linalg.norm(u) ** 2  # noqa: E731
    assert_right_or_nan(second_derivatives(run, squared_norm, np.zeros(2)), 2 * np.eye(2))
    assert_right_or_nan(second_derivatives(run, lambda x: abs(x * 1j) ** 2, 0.0), 2)
    assert_right_or_nan(second_derivatives(run, lambda x: jnp.arccos(x) ** 2, 1.0), 2 / 3)
    masked = lambda x: jnp.where(x != 0, jnp.cos(jnp.sqrt(x * x)), 1) + x * x  # noqa: E731
    assert second_derivatives(run, masked, 0.0) == [2] * 4


MASKED = {
    "root": jnp.sqrt,
    "cosine of a root": lambda x: jnp.cos(jnp.sqrt(x)),
    "entropy": lambda x: x * jnp.log(x),
    "squared logarithm": lambda x: jnp.log(x) ** 2,
    "reciprocal": lambda x: jnp.exp(-1 / x),
}


@pytest.mark.parametrize("name", MASKED)
def test_mask_holds_at_higher_orders(name, run):
    f = lambda x: jnp.where(x > 0, MASKED[name](x), 0)  # noqa: E731
    assert second_derivatives(run, f, 0.0) == [0] * 4
    assert run(ad.grad(ad.grad(ad.grad(f))))(0.0) == 0


SMOOTH_IN_ABS = {
    "square": (lambda x: jnp.abs(x) ** 2, 2),
    "Huber": (lambda x: jnp.where(abs(x) < 1, abs(x) ** 2 / 2, abs(x) - 0.5), 1),
    "Matern": (lambda x: (1 + jnp.abs(x)) * jnp.exp(-jnp.abs(x)), -1),
    "logistic loss": (lambda x: jnp.maximum(x, 0) + jnp.log1p(jnp.exp(-jnp.abs(x))), 0.25),
    "copysign": (lambda x: jnp.copysign(x, -1.0) ** 2, 2),
    "mean of 2 and -2": (lambda x: x * jnp.abs(x), 0),
}


@pytest.mark.parametrize("name", SMOOTH_IN_ABS)
def test_curvature_at_a_kink(name, run):
    f, curvature = SMOOTH_IN_ABS[name]
    assert_allclose(second_derivatives(run, f, 0.0), curvature)


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_kink_in_control_flow(wrap, run):
    assert second_derivatives(run, lambda x: wrap(jnp.abs)(x) ** 2, 0.0) == [2] * 4


@pytest.mark.parametrize("option", [{"strong_zero": False}, {"debug_nans": True}])
def test_kink_under_options(option, run):
    with ad.config.override(**option):
        assert second_derivatives(run, lambda x: abs(x) ** 2, 0.0) == [2] * 4


def test_every_order_is_the_mean_of_the_sides(run):
    f, wanted = (lambda x: jnp.exp(jnp.abs(x))), [0, 1, 0, 1]
    for order, mean in enumerate(wanted, 1):
        assert run(functools.reduce(lambda g, _: ad.grad(g), range(order), f))(0.0) == mean
    assert run(ad.value_and_grad(ad.grad(f)))(0.0) == (0, 1)


def test_variance_of_a_slope_under_a_matern_kernel(run):
    def kernel(a, b):
        r = 3**0.5 * jnp.abs(a - b)
        return (1 + r) * jnp.exp(-r)

    assert_allclose(run(ad.vmap(ad.grad(ad.grad(kernel), 1)))(np.ones(2), np.ones(2)), 3)


def test_kink_in_a_rule():
    magnitude = with_jvp(jnp.abs, lambda dx, x, _: ad.jvp(jnp.abs, (x,), (dx,))[1])
    assert second_derivatives(ad.jit, lambda x: magnitude(x) ** 2, 0.0) == [2] * 4


@pytest.mark.parametrize("cpu", ["", "x86-64-v2"] if platform.machine() == "x86_64" else [""])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_matrix_products_absorb_masked_rows(dtype, cpu):
    rng = np.random.default_rng(0)
    rows, weights = (rng.integers(1, 4, shape).astype(dtype) for shape in [(301, 37), (37, 45)])
    rows[[0, 300], [36, 3]] = np.nan, np.inf
    loss = lambda w: jnp.sum(jnp.where(jnp.isfinite(rows @ w), rows @ w, 0))  # noqa: E731
    with ad.config.override(cpu=cpu):
        got = ad.jit(ad.grad(loss))(weights)
    assert_array_equal(got, np.tile(rows[1:-1].sum(0)[:, None], 45))


def test_convolution_absorbs_a_masked_image(run):
    images, filters = np.ones((2, 3, 6, 6)), np.ones((4, 3, 3, 3))
    images[1, 0, 2, 2] = np.nan
    loss = lambda w: lax.conv_general_dilated(images, w, (1, 1), "VALID")[0].sum()  # noqa: E731
    assert_array_equal(run(ad.grad(loss))(filters), 16)


def test_repeated_eigenvalues(run):
    w = np.array([[1.0, 2, 0], [2, 0, 1], [0, 1, 3]])

    def logarithm(a):  # log(I + E) = E + O(E**2)
        values, vectors = jnp.linalg.eigh(a)
        return jnp.sum(w * ((vectors * jnp.log(values)) @ vectors.T))

    for got in first_derivatives(run, logarithm, np.eye(3)):
        assert_right_or_nan(got, w)

    shear = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, 0]])
    energy = lambda t: jnp.sum((jnp.linalg.eigvalsh(np.eye(3) + t * shear) - 1) ** 2)  # noqa: E731
    assert_right_or_nan(second_derivatives(run, energy, 0.0), 4)

    simple = lambda a: (jnp.linalg.eigh(a)[1][:, -1] @ np.array([1.0, -2, 3])) ** 2  # noqa: E731
    for got in first_derivatives(run, simple, np.diag([2.0, 2, 7])):
        assert_allclose(got, np.array([[0, 0, 3], [0, 0, -6], [3, -6, 0]]) / 5, atol=1e-13)


@pytest.mark.parametrize("shape", [(2, 2), (2, 3), (3, 2)])
def test_curvature_through_singular_values_that_are_equal_or_zero(shape, run):
    def squares(t, start, change):
        return jnp.sum((jnp.linalg.svdvals(start + t * change) - start[1, 1]) ** 2)

    change = np.zeros(shape)
    change[0, 1] = 1
    assert_right_or_nan(
        second_derivatives(run, lambda t: squares(t, np.eye(*shape), change), 0.0), 1
    )
    start, change = np.zeros(shape), np.zeros(shape)
    start[0, 0], change[-1, -1] = 1, 1
    if shape[0] != shape[1]:
        assert_right_or_nan(second_derivatives(run, lambda t: squares(t, start, change), 0.0), 2)


@pytest.mark.parametrize("values", [jnp.linalg.eigvalsh, jnp.linalg.svdvals])
def test_a_matrix_of_nan_has_a_slope_of_nan_unless_it_is_masked(values, run):
    a = np.stack([np.diag([1.0, 2]), np.full((2, 2), np.nan)])
    for got in first_derivatives(run, lambda a: values(a)[0].sum(), a):
        assert_allclose(got, [np.eye(2), np.zeros((2, 2))])
    for got in first_derivatives(run, lambda a: values(a).sum(), a):
        assert np.isnan(got[1]).any() and np.isfinite(got[0]).all()


def test_a_pole_that_only_a_custom_rule_shows(run):
    def root_near_zero(x):
        return jnp.where(x == 0, 0 * x, 1.0)

    root = with_jvp(root_near_zero, lambda dx, x, y: dx / (2 * y))
    assert_right_or_nan(first_derivatives(run, lambda x: root(x) ** 2, 0.0), 1)


@pytest.mark.parametrize("rank", range(5))
def test_hessian_of_a_determinant(rank, run):
    rng = np.random.default_rng(rank)
    a, v = rng.normal(size=(4, rank)) @ rng.normal(size=(rank, 4)), rng.normal(size=(4, 4))
    exact = np.polyfit(range(-2, 3), [np.linalg.det(a + t * v) for t in range(-2, 3)], 4)
    got = second_derivatives(run, lambda t: jnp.linalg.det(a + t * v), 0.0)
    assert_allclose(got, 2 * exact[2], atol=1e-9)
