"""The names of `numpy.linalg` and `scipy.linalg`, and matrices that are hard for them."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
from helpers import assert_close, differences, normal

import mlir_ad as ad
import mlir_ad.numpy as jnp
import mlir_ad.scipy.linalg as jsl
from mlir_ad import lax


def complex_normal(*shape, seed=0):
    return normal(*shape, seed=seed) + 1j * normal(*shape, seed=seed + 1)


def definite(a):
    return a @ a.conj().mT + np.eye(a.shape[-1])


FUNCTIONS = {
    "cond": lambda la, a, b: (la.cond(a), la.cond(a, "fro"), la.cond(b, -2)),
    "det": lambda la, a, b: (la.det(a), la.det(a[:3, :3]), *la.slogdet(a)),
    "diagonal": lambda la, a, b: (la.diagonal(b, offset=-1), la.trace(a, offset=1)),
    "inv": lambda la, a, b: la.inv(a),
    "lstsq": lambda la, a, b: la.lstsq(b, a[0], rcond=None),
    "multi_dot": lambda la, a, b: (la.multi_dot([a, a, b]), la.multi_dot([a[0], a, b, b[0]])),
    "pinv": lambda la, a, b: (la.pinv(b), la.pinv(b.T)),
    "rank": lambda la, a, b: (la.matrix_rank(b @ b.T), la.matrix_rank(a, tol=1.0)),
    "tensorinv": lambda la, a, b: la.tensorinv(a.reshape(4, 2, 2), 1),
    "tensorsolve": lambda la, a, b: la.tensorsolve(a.reshape(2, 2, 4), b[:2, :2]),
    "upper": lambda la, a, b: la.cholesky(definite(a), upper=True),
}

SCIPY_FUNCTIONS = {
    "cho_solve": lambda la, a, b: la.cho_solve(la.cho_factor(definite(a)), b),
    "lu_solve": lambda la, a, b: [la.lu_solve(la.lu_factor(a), b, trans) for trans in (0, 1, 2)],
    "solve": lambda la, a, b: [
        la.solve(a, b[:, 0]),
        la.solve(a, b, assume_a="sym"),
        la.solve(a + a.conj().T, b, True, assume_a="her"),
        la.solve(definite(a), b, assume_a="pos"),
    ],
    "solve_triangular": lambda la, a, b: la.solve_triangular(a, b, "C"),
}


@pytest.mark.parametrize("name", [*FUNCTIONS, *SCIPY_FUNCTIONS])
@pytest.mark.parametrize("make", [normal, complex_normal])
def test_values_and_gradients(name, make):
    ours, theirs = (jnp.linalg, np.linalg) if name in FUNCTIONS else (jsl, scipy.linalg)
    a, b, da, db = make(4, 4), make(4, 3), make(4, 4, seed=5), make(4, 3, seed=5)

    def run(la, t):
        return ad.tree.leaves((FUNCTIONS | SCIPY_FUNCTIONS)[name](la, a + t * da, b + t * db))

    def total(la, t):
        return sum((y * (1 + 2j)).real.sum() for y in run(la, t))

    assert_close(run(ours, 0.0), run(theirs, 0.0), 1e-9)
    slope = differences(lambda t: total(theirs, t), np.zeros(()))
    assert_close(ad.jit(ad.grad(lambda t: total(ours, t)))(0.0), slope, 1e-6)


FACTORIZATIONS = {
    "cholesky": jnp.linalg.cholesky,
    "eigh": jnp.linalg.eigh,
    "inv": jnp.linalg.inv,
    "lu": lambda a: jsl.lu_factor(a)[0],
    "qr": jnp.linalg.qr,
    "svd": jnp.linalg.svd,
    "triangular": lambda a: jsl.solve_triangular(a, a[..., :1] * 0 + 1, lower=True),
}


@pytest.mark.parametrize("name", FACTORIZATIONS)
@pytest.mark.parametrize("n", [3, 8, 20])
def test_an_element_that_is_not_finite_spoils_its_own_matrix_alone(name, n):
    function, clean = ad.jit(FACTORIZATIONS[name]), definite(normal(5, n, n))
    spoiled = clean.copy()
    spoiled[1, n - 1, 0], spoiled[3, 1, 1] = np.nan, np.inf
    for got, wanted in zip(*map(ad.tree.leaves, map(function, [spoiled, clean])), strict=True):
        assert np.isnan(got[1::2]).all()
        assert np.array_equal(got[::2], wanted[::2])


@pytest.mark.parametrize("n", [2, 8, 20])
@pytest.mark.parametrize(
    "solve",
    [jnp.linalg.solve, lambda a, b: jsl.solve(a, b, assume_a="pos")],
    ids=["lu", "cholesky"],
)
def test_a_singular_matrix_that_is_masked_out_spoils_no_gradient(solve, n):
    a, b = definite(normal(3, n, n)), normal(3, n, 1)
    a[1] = 0

    def loss(a, b):
        x = solve(a, b)
        return jnp.where(jnp.isnan(x), 0, x).sum()

    assert np.isnan(ad.jit(solve)(a, b)[1]).all()
    gradient = ad.jit(ad.grad(loss, (0, 1)))
    for got, wanted in zip(gradient(a, b), gradient(a[::2], b[::2]), strict=True):
        assert not got[1].any()
        assert_close(got[::2], wanted)


def hard_matrices(m, n, make, dtype):
    a, info = make(m, n), np.finfo(dtype)
    graded = a * 10.0 ** (-3 * np.arange(n))
    ones, huge, tiny = np.ones((m, n)), a * (info.max / 100), a * (info.tiny * 100)
    low_rank = a[:, :1] @ a[:1] + a[:, -1:] @ a[-1:]
    return np.stack([a, 0 * a, np.eye(m, n), ones, low_rank, graded, huge, tiny]).astype(dtype)


def assert_factors(a, left, middle, right):
    """In double precision, relative to each matrix."""
    tolerance = 30 * np.finfo(a.dtype).eps
    a, left, middle, right = (np.asarray(x, complex) for x in (a, left, middle, right))
    scale = np.abs(a).max((1, 2), keepdims=True).clip(1e-320)
    assert (np.abs(left @ middle @ right - a) <= tolerance * scale).all()
    for basis in (left, right.conj().mT):
        assert np.abs(basis.conj().mT @ basis - np.eye(basis.shape[-1])).max() <= tolerance


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize("shape", [(2, 2), (3, 3), (8, 8), (7, 3), (2, 6)])
def test_our_own_loops_on_hard_matrices(shape, dtype):
    (m, n), rank = shape, min(shape)
    a = hard_matrices(m, n, complex_normal if "complex" in dtype else normal, dtype)
    u, s, vh = ad.jit(jnp.linalg.svd)(a)
    middle = np.zeros(a.shape)
    middle[:, range(rank), range(rank)] = s
    assert_factors(a, u, middle, vh)
    assert (s >= 0).all() and (np.diff(s) <= 0).all()
    q, r = ad.jit(lambda a: jnp.linalg.qr(a, "complete"))(a)
    assert_factors(a, q, r, np.eye(n)[None])
    assert not np.tril(r, -1).any()
    if m == n:
        a = (a + a.conj().mT) / 2
        w, v = ad.jit(jnp.linalg.eigh)(a)
        assert_factors(a, v, np.asarray(w)[:, None] * np.eye(n), v.conj().mT)
        assert (np.diff(w) >= 0).all()


@pytest.mark.parametrize("n", [3, 8, 9])
def test_vectors_have_the_same_signs_in_every_mode(n):
    a = definite(normal(4, n, n))
    for function in (jnp.linalg.eigh, jnp.linalg.svd):
        eager = function(a)
        assert_close(ad.jit(ad.vmap(function))(a), eager)
        assert_close(ad.jit(function)(a[2]), ad.tree.map(lambda x: x[2], eager))


@pytest.mark.parametrize("shape", [(0, 3, 3), (2, 0, 0), (0, 20, 20)])
def test_empty_arrays(shape):
    a = np.zeros(shape)
    for name in ("cholesky", "det", "eigh", "inv", "qr", "slogdet", "svd"):
        for mode in (ad.jit, lambda f: f):
            got = mode(getattr(jnp.linalg, name))(a)
            assert_close(ad.tree.leaves(got), ad.tree.leaves(getattr(np.linalg, name)(a)))


def test_a_determinant_whose_product_leaves_the_range_on_its_way():
    a = np.diag([1e200, 1e200, 1e-200, -1e-150])
    assert_close(jnp.linalg.det(a) / 1e50, -1.0)


def test_the_pseudoinverse_has_a_derivative_at_equal_singular_values():
    a = np.eye(4, 3)
    assert_close(ad.jacfwd(jnp.linalg.pinv)(a), differences(np.linalg.pinv, a), 1e-8)


def test_full_factors_refuse_a_derivative():
    for function in (lambda a: jnp.linalg.svd(a)[0], lambda a: jnp.linalg.qr(a, "complete")[0]):
        with pytest.raises(ValueError, match="ask for the reduced form"):
            ad.jit(ad.grad(lambda a, f=function: f(a).sum()))(normal(4, 2))
    got = ad.jit(ad.grad(lambda a: jnp.linalg.svd(a)[1].sum()))(normal(4, 2))
    assert_close(got, differences(lambda a: np.linalg.svdvals(a).sum(), normal(4, 2)), 1e-8)


def test_dynamic_sizes():
    def loss(a, b):
        return jnp.linalg.solve(a, b).sum() + jnp.linalg.svdvals(a[1:]).sum()

    gradient = ad.jit(
        ad.grad(loss), dynamic_axes={"rows": (0, None), "columns": (1, None), "b": (None, 0)}
    )
    for n in (2, 5):
        a, b = normal(n, n), normal(n)
        assert_close(gradient(a, b), differences(lambda a, b=b: loss(a, b), a), 1e-6)
    with pytest.raises((AssertionError, ValueError), match="sizes"):
        gradient(normal(3, 3), normal(4))


@pytest.mark.parametrize("n", [4, 30])
def test_a_shared_matrix_is_factorized_once(n):
    a, b = definite(normal(n, n)), normal(50, n)

    def mapped(a):
        return ad.vmap(lambda b: jnp.linalg.solve(a, b))(b).sum()

    def looped(a):
        return lax.scan(lambda x, b: (jnp.linalg.solve(a + a.T, x + b), None), b[0], b)[0].sum()

    for loss in (mapped, looped):
        gradient = ad.jit(ad.grad(loss))
        text = gradient.lower(a).as_text("differentiated")
        (factorization,) = (line for line in text.splitlines() if "ad.lu " in line)
        assert factorization.startswith("    %") and f"(tensor<{n}x{n}xf64>)" in factorization
        direction, value = normal(n, n, seed=1), ad.jit(loss)
        slope = differences(lambda t, d=direction, f=value: f(a + t * d), np.zeros(()))
        assert_close((gradient(a) * direction).sum(), slope, 1e-6)


def test_a_stack_of_right_sides_for_one_matrix():
    a, b = normal(1, 5, 5), normal(3, 2, 5, 4)
    assert_close(ad.jit(jnp.linalg.solve)(a, b), np.linalg.solve(a, b))


def test_a_singular_tridiagonal_matrix():
    ones, diagonal = np.ones((2, 2)), np.array([[1.0, 1], [0, 3]])
    x = lax.linalg.tridiagonal_solve(ones, diagonal, ones, np.ones((2, 2, 1)))
    assert np.isnan(x[0]).all() and x[1].ravel().tolist() == [-2, 1]


def test_a_pickle_whose_code_calls_numpy_back():
    def function(a, x):
        la, s = jnp.linalg, a @ a.T
        parts = la.solve(a, a[0]), la.cholesky(s), la.eigvalsh(s)[0], la.det(a), la.svdvals(a)[0]
        others = la.qr(a)[1], jsl.solve_triangular(a, a[1]), jnp.sort(x)[3]
        return sum(part.sum() for part in parts + others)

    stored = pickle.loads(
        (Path(__file__).parent / "samples/format-2-callbacks.pickle").read_bytes()
    )
    args = definite(normal(4, 4)), normal(70)
    assert_close(stored(*args), ad.value_and_grad(function)(*args), 1e-9)


def test_a_profile_has_routines_and_batches_of_small_matrices():
    function = ad.jit(lambda a, b: (jnp.linalg.cholesky(a), jnp.linalg.inv(b)), profile=True)
    function(np.eye(40), definite(normal(100, 3, 3)))
    calls = {kernel.name: kernel.calls for kernel in function.profile()}
    assert calls.pop("ad.routine.cholesky") == 1
    assert len(calls) >= 2


def filter_like(a, xs):
    """Every kind of op, in a loop and behind a branch that differs between elements."""

    def step(state, x):
        s = a @ a.T + jnp.diag(1 + state**2)
        low = jnp.linalg.cholesky(s)
        change = lax.cond(
            x[0] > 0,
            lambda: jsl.cho_solve((low, True), x) + jnp.linalg.qr(s)[1][0] / 9,
            lambda: jnp.linalg.solve(s, x) * jnp.linalg.eigvalsh(s) / 9,
        )
        state = jnp.tanh(state + change).at[jnp.argsort(x)[:2]].max(0.1 * x[:2])
        return state, jnp.linalg.slogdet(s)[1] + jnp.linalg.svdvals(s[1:])[0]

    state, terms = lax.scan(step, xs[0], xs)
    return terms.sum() + jnp.abs(jnp.fft.rfft(state)[1])


@pytest.mark.parametrize(
    ("n", "options"),
    [
        (3, {}),
        (3, {"cpu": "x86-64-v3"}),
        (3, {"debug_nans": True}),
        (3, {"optimize": False}),
        (18, {}),
    ],
    ids=str,
)
def test_inside_mapped_control_flow(n, options):
    a, xs, direction = normal(5, n, n), normal(5, 4, n), normal(5, n, n, seed=1)
    one = ad.jit(filter_like)
    slope = differences(lambda t: [*map(one, a + t * direction, xs)], np.zeros(()))
    with ad.config.override(**options):
        inside = ad.jit(ad.vmap(ad.grad(filter_like)))(a, xs)
        outside = ad.jit(ad.grad(lambda a: ad.vmap(filter_like)(a, xs).sum()))(a)
    assert_close((inside * direction).sum((1, 2)), slope, 1e-6)
    assert_close(outside, inside, 1e-9)


def test_calls_from_several_threads_agree():
    function = ad.jit(lambda a: (jnp.linalg.inv(a), jnp.linalg.eigvalsh(a), jnp.fft.fft2(a)))
    matrices = [definite(normal(3, 71, 71, seed=seed)) for seed in range(24)]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(function, matrices))
    for a, got in zip(matrices, results, strict=True):
        assert_close(got, (np.linalg.inv(a), np.linalg.eigvalsh(a), np.fft.fft2(a)), 1e-9)


def test_sparse_jacobian_through_a_solve():
    def function(x):
        return jnp.concatenate([jnp.linalg.solve(jnp.diag(2 + x[:3]) + 0.1, x[3:6]), x[6:] ** 2])

    x = normal(9) / 4
    assert_close(ad.sparse_jacobian(function)(x).toarray(), differences(function, x), 1e-7)
