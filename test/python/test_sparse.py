import gc

import numpy as np
import pytest
import scipy.sparse
from helpers import assert_close, differences, normal

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import lax
from mlir_ad._derived import sparse_jacobians, sparsity

N = 70
SHUFFLE = np.random.default_rng(0).integers(N, size=(90, 2))
BAND = np.tri(N, k=1) - np.tri(N, k=-2)

SPARSE = {
    "stencil": lambda x: x[2:] - 2 * jnp.sin(x[1:-1]) + x[:-2],
    "gather": lambda x: jnp.prod(x[SHUFFLE], 1),
    "scatter": lambda x: jnp.zeros(N).at[SHUFFLE[:N, 0]].add(x**2),
    "arrow": lambda x: jnp.append(x * x[0], jnp.sum(x**2)),
    "constant matrix": lambda x: jnp.tanh(BAND @ x),
    "convolution": lambda x: jnp.convolve(x * x, np.array([1.0, 0.0, -2.0])),
    "where": lambda x: jnp.where(x > 0, x, x[::-1] ** 2),
    "max": lambda x: jnp.max(x.reshape(-1, 2), 1),
    "scan": lambda x: lax.scan(lambda last, y: (y, last * y), 1.0, x)[1],
    "cond": lambda x: lax.cond(x[0] > 0, lambda: x, lambda: jnp.roll(x, 1)),
    "vmap": lambda x: ad.vmap(lambda p: jnp.outer(p, p))(x.reshape(-1, 2)),
    "stopped": lambda x: x + 0 * x[::-1],
    "constant": lambda x: jnp.ones(3),
}


@pytest.mark.parametrize("name", SPARSE)
def test_pattern_is_exact_and_holds_at_every_point(name):
    f, jacobian, seen = ad.jit(SPARSE[name]), ad.sparse_jacobian(SPARSE[name]), False
    for x in (np.ones(N), normal(N), -normal(N)):
        got = jacobian(x)
        if x[0] != 1:
            dense = differences(f, x).reshape(-1, N)
            assert_close(got.toarray(), dense, 1e-7)
            seen |= dense != 0
    assert got.nnz == seen.sum()


@pytest.mark.parametrize(
    "f",
    [
        jnp.sort,
        lambda x: jnp.asarray(x).at[jnp.argmax(x)].set(0.0),
        lambda x: lax.while_loop(lambda y: y[0] < 5, lambda y: jnp.roll(y, 1) + 1, x),
        lambda x: jnp.linalg.solve(jnp.eye(6) + jnp.outer(x, x), x),
    ],
)
def test_positions_that_depend_on_the_point(f):
    jacobian = ad.sparse_jacobian(f)
    for x in (normal(6), normal(6, seed=1)):
        assert_close(jacobian(x).toarray(), differences(f, x), 1e-7)


def test_further_arguments():
    jacobian = ad.sparse_jacobian(lambda x, scales, picks: scales * x[picks])
    for scales, picks in [([0.0, 1.0], [0, 1]), ([2.0, 3.0], [0, 1]), ([2.0, 3.0], [2, 0])]:
        got = jacobian(np.ones(3), np.array(scales), np.array(picks))
        assert_close(got.toarray(), np.diag(scales) @ np.eye(3)[picks])


def test_custom_rule_decides_the_pattern():
    f = ad.custom_jvp(jnp.floor)
    f.defjvps(lambda t, *_: t[::-1])
    assert_close(ad.sparse_jacobian(f)(normal(3)).toarray(), np.eye(3)[::-1])


def test_given_pattern():
    f, x = SPARSE["constant matrix"], normal(N)
    for pattern in (BAND, scipy.sparse.coo_matrix(BAND)):
        assert_close(ad.sparse_jacobian(f, sparsity=pattern)(x).toarray(), differences(f, x), 1e-7)
    with pytest.raises(ValueError, match="sparsity has shape"):
        ad.sparse_jacobian(f, sparsity=BAND[1:])(x)


def test_hessian():
    from scipy.optimize import rosen_hess

    x = normal(N)
    got = ad.sparse_hessian(
        lambda x: jnp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)
    )(x)
    assert_close(got.toarray(), rosen_hess(x))
    assert got.nnz == 3 * N - 2


def test_work_for_an_arrow_grows_with_the_logarithm():
    n, probes = 20_000, []
    matrix = scipy.sparse.diags_array([1.0] * 3, offsets=[-1, 0, 1], shape=(n, n)).tolil()
    matrix[0], matrix[:, 0] = 1, 1
    matrix = matrix.tocsr()

    def probe(operator):
        return lambda mask: probes.append(1) or operator @ mask != 0

    pattern = sparsity.detect_pattern(probe(matrix), probe(matrix.T), (n, n))
    assert (pattern != matrix).nnz == 0
    assert len(probes) < 200
    compression = sparsity.compress(pattern)
    assert (compression.jvp_count, compression.vjp_count) == (4, 1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("name", "entry"), [("constant matrix", (5, 6)), ("arrow", (N, 9))])
def test_given_pattern_that_misses_an_entry(name, entry, dtype):
    f, x = SPARSE[name], normal(N).astype(dtype)
    pattern = differences(f, normal(N)) != 0
    pattern[entry] = False
    with pytest.raises(ValueError, match=rf"misses entry \({entry[0]}, {entry[1]}\)"):
        ad.sparse_jacobian(f, sparsity=pattern)(x)
    unchecked = ad.sparse_jacobian(f, sparsity=pattern, check_sparsity=False)
    assert unchecked(x).nnz == pattern.sum()


def test_cancellation_is_no_missed_entry():
    jacobian = ad.sparse_jacobian(lambda x: (x + 1e9 * x) - 1e9 * x, sparsity=np.eye(N))
    assert_close(jacobian(normal(N)).toarray(), np.eye(N))


def test_plans_are_bounded_and_cleared():
    def live_plans():
        gc.collect()
        return sum(type(x) is sparse_jacobians._Plan for x in gc.get_objects())

    jacobian = ad.sparse_jacobian(lambda x, k: x * k)
    before = live_plans()
    for k in range(1, sparse_jacobians._MAX_PLANS + 3):
        assert jacobian(np.ones(1), k)[0, 0] == k
    assert live_plans() - before == sparse_jacobians._MAX_PLANS
    ad.clear_caches()
    assert live_plans() == 0
