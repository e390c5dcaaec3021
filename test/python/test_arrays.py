import array
import copy
import pickle

import numpy as np
import pytest
import scipy.optimize
import scipy.special
from helpers import assert_close, normal

import mlir_ad as ad
import mlir_ad.numpy as jnp

CLEAN = normal(5, 6)


def unaligned(x):
    result = np.ndarray(x.shape, x.dtype, bytearray(x.nbytes + 1), offset=1)
    result[...] = x
    return result


class OnlyDLPack:
    def __init__(self, x):
        self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": lambda x: np.broadcast_to(x, x.shape),
    "unaligned": unaligned,
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "subclass": lambda x: x.view(np.recarray),
    "buffer": memoryview,
    "dlpack": OnlyDLPack,
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_changes_nothing(run, layout):
    x = LAYOUTS[layout](CLEAN)
    value, gradient = run(ad.value_and_grad(lambda y: jnp.sum(jnp.sin(y) * x)))(x)
    assert_close((value, gradient), (np.sum(np.sin(CLEAN) * CLEAN), np.cos(CLEAN) * CLEAN))
    assert gradient.dtype == np.float64


def test_lists_scalars_and_empty_arrays(run):
    assert_close(run(jnp.sin)([[0.5, 1], [2, 3]]), np.sin([[0.5, 1], [2, 3]]))
    assert run(jnp.sum)(array.array("f", [1, 2])) == 3
    assert [run(ad.grad(jnp.square))(x) for x in (2.0, np.float32(2), np.array(2.0))] == [4, 4, 4]
    assert_close(
        run(ad.value_and_grad(lambda x: jnp.sum(x * x)))(np.ones((0, 3))), (0.0, np.ones((0, 3)))
    )


def test_one_array_passed_twice(run):
    x = jnp.asarray(normal(4))
    assert_close(
        run(ad.grad(lambda a, b: jnp.sum(a.at[0].set(1.0) * b**2), 1))(x, x), 2 * x * [1, *x[1:]]
    )
    assert_close(x, normal(4))


def test_booleans_with_other_bytes(run):
    assert run(jnp.sum)(np.array([0, 2, 255], np.uint8).view(bool)) == 2


@pytest.mark.parametrize("wrap", [lambda f: f, ad.jit, ad.checkpoint, ad.vmap])
def test_writing_after_vjp_changes_no_gradient(wrap):
    x, closed = normal(600), np.array(3.0)
    wanted = 3 * np.exp(x * x) * 2 * x
    y, pullback = ad.vjp(wrap(lambda x: closed * jnp.exp(x * x)), x)
    x[:], y[:], closed[...] = 0, 0, 0
    pullback(np.ones(600))[0][:] = 0
    assert_close(pullback(np.ones(600)), (wanted,))


def test_writing_while_tracing_is_seen_at_each_use(run):
    def f(x):
        buffer, total = np.zeros(20), 0
        for k in (1, 2):
            buffer[:] = k
            total += jnp.sum(x * buffer)
        return total

    assert run(ad.grad(f))(1.0) == 60


@pytest.mark.parametrize("index", [5, -6, 2**62, -(2**63), np.uint64(2**64 - 1), np.int8(-128)])
def test_index_out_of_range_stays_inside(run, index):
    @run
    def f(x, i):
        both = jnp.stack([i, i])
        reads = x.at[i].get(), x.at[both].get()[0], ad.lax.dynamic_slice(x, (i,), (1,))[0]
        writes = x.at[i].set(9.0), x.at[both].add(9.0), x.at[both].set(9.0), x.at[both].max(9.0)
        return reads, writes, ad.grad(lambda x: x[both].sum())(x)

    x, nearest = jnp.arange(5.0), 4 if index > 0 else 0
    assert_close(f(x, index), ((nearest,) * 3, (x,) * 4, 2 * np.eye(5)[nearest]))


def test_last_repeated_write_wins(run):
    def f(x, v):
        return x.at[jnp.array([1, 0, 1])].set(v)

    x, v = jnp.zeros(3), np.array([1.0, 2.0, 3.0])
    value, gradients = run(lambda x, v: (f(x, v), ad.vjp(f, x, v)[1](v)))(x, v)
    assert [y.tolist() for y in (value, *gradients)] == [[2, 3, 0], [0, 0, 3], [0, 1, 2]]


def test_repeated_products_with_a_zero(run):
    gradient = run(ad.grad(lambda v: jnp.ones(2).at[jnp.array([1, 1, 1])].multiply(v).sum()))
    assert gradient(np.array([2.0, 0.0, 5.0])).tolist() == [0, 10, 0]


def test_results_are_numpy_arrays_with_extras():
    y = ad.jit(lambda x: x + 1)(np.arange(3.0))
    assert isinstance(y, np.ndarray)
    assert y.at[0].set(5).tolist() == [5, 2, 3]
    assert ad.jit(lambda i: y[i])(2) == 3
    assert_close([pickle.loads(pickle.dumps(y)), copy.deepcopy(y)], [y, y])
    alias = y
    y += 1
    assert (alias.tolist(), y.tolist()) == ([1, 2, 3], [2, 3, 4])
    assert round(jnp.sum(y) / 7, 2) == 1.29


def test_numpys_functions_take_traced_values(run):
    def f(x):
        total = np.zeros(3)
        total += np.sin(x) + np.ones(3) * x + scipy.special.erf(x)
        return np.sum(np.concatenate([total, x])) + np.linalg.norm(x)

    x = normal(3)
    wanted = np.cos(x) + 2 + 2 / np.sqrt(np.pi) * np.exp(-x * x) + x / np.linalg.norm(x)
    assert_close(run(ad.grad(f))(x), wanted)


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "SLSQP", "TNC", "Newton-CG", "trust-exact"])
def test_results_go_into_scipy(method):
    def f(x):
        return jnp.sum(jnp.cosh(x - jnp.arange(3)))

    hessian = ad.jit(ad.hessian(f)) if method in ("Newton-CG", "trust-exact") else None
    fit = scipy.optimize.minimize(
        ad.jit(ad.value_and_grad(f)), np.ones(3), jac=True, hess=hessian, method=method
    )
    assert_close(fit.x, np.arange(3.0), 1e-3)


def test_questions_about_shapes_and_dtypes():
    assert (jnp.shape([[1, 2]]), jnp.ndim(1.0), jnp.size(CLEAN), jnp.size(CLEAN, 1)) == (
        (1, 2),
        0,
        30,
        6,
    )
    assert [*map(jnp.isscalar, (1.0, jnp.ones(()), [1]))] == [True, True, False]
    assert jnp.broadcast_shapes((3, 1), (4,)) == (3, 4)
    assert jnp.result_type(jnp.int32, 1.0, np.float16) == jnp.float16
    assert jnp.promote_types("int64", "float32") == np.float32
    assert jnp.issubdtype(jnp.bfloat16, jnp.floating)
    assert jnp.isdtype(jnp.uint8, ("bool", "integral"))
    assert not jnp.can_cast(jnp.float64, jnp.float32)
    assert (jnp.finfo(jnp.bfloat16).bits, jnp.iinfo(jnp.int8).max) == (16, 127)
    assert jnp.nonzero([0, 2, 0, 1])[0].tolist() == [1, 3]
    assert np.shares_memory(jnp.from_dlpack(OnlyDLPack(CLEAN)), CLEAN)


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("gammaln", [1e-300, 0.5, 1, 2, 9.99, 10, 1e5, 1e300, -0.5, -100.3, -1e-9, 0, -3, np.inf]),
        ("digamma", [1e-8, 0.5, 1, 30, -0.5, -7.25]),
        ("erfinv", [0, 1e-300, 1e-9, -0.3, 0.5, 0.99, 1 - 2**-53, 1, -1, 2]),
        ("expit", [-700, -40, 0, 40, np.inf, -np.inf, np.nan]),
    ],
)
def test_special_functions_over_their_range(name, points):
    got, wanted = (
        getattr(module, name)(np.array(points)) for module in (ad.scipy.special, scipy.special)
    )
    np.testing.assert_allclose(got, wanted, rtol=1e-13)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nextafter(dtype):
    x = np.array(
        [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, np.finfo(dtype).smallest_subnormal], dtype
    )
    np.testing.assert_array_equal(
        jnp.nextafter(x[:, None], x), np.nextafter(x[:, None], x), strict=True
    )
    assert ad.grad(jnp.nextafter, (0, 1))(1.0, 2.0) == (1, 0)


@pytest.mark.parametrize("index", [0, 2])
def test_constant_index_behind_an_axis_of_size_one(index):
    x, key = normal(4, 1, 5, 5), (..., np.array(index))
    assert_close(ad.jit(lambda x: x[key])(x), x[key])
    assert_close(ad.jit(ad.vmap(lambda x: x[key]))(x[0]), x[0][key])


@pytest.mark.parametrize(
    "call",
    [
        lambda f, x: ad.jit(f)(x),
        lambda f, x: ad.checkpoint(f)(x),
        lambda f, x: ad.vmap(f, None, axis_size=1)(x)[0],
        lambda f, x: ad.lax.cond(True, f, f, x),
        lambda f, x: ad.lax.fori_loop(0, 1, lambda _, y: f(y), x),
        lambda f, x: ad.lax.while_loop(lambda y: y[0] < 1, f, x),
    ],
)
def test_untraced_function_does_not_write_to_its_argument(call):
    def increment(y):
        y += 1
        return y

    x = np.zeros(1)
    with ad.disable_jit():
        assert (call(increment, x).tolist(), x.tolist()) == ([1], [0])


def test_numpys_factorizations_of_a_traced_value_read_one_triangle():
    def f(a):
        return np.linalg.cholesky(a, upper=True), np.linalg.eigvalsh(a), np.linalg.eigh(a, "U")[0]

    a = np.array([[4.0, 1.0], [-2.0, 3.0]])
    assert_close(ad.jit(f)(a), f(a))


@pytest.mark.parametrize("shape", [(4,), (3, 4), (4, 2), (4, 4), (3, 4, 2)])
def test_right_sides_of_a_stack_of_triangular_systems(shape):
    stack, b = np.stack([np.eye(4) * k for k in (1, 2, 4)]), normal(*shape)
    scales = np.array([1, 2, 4]).reshape(3, *[1] * (1 if shape in [(4,), (3, 4)] else 2))
    assert_close(ad.scipy.linalg.solve_triangular(stack, b), b / scales)
