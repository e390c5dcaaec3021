"""Each of JAX's primitives gives JAX's value and gradient, or is refused with a reason."""

import jax
import jax.ad_checkpoint
import jax.extend.core.primitives
import jax.numpy as jnp
import numpy as np
import pytest
from jax_checks import check_cases, check_values

import mlir_ad.jax
from mlir_ad._jax import releases, table

jax.config.update("jax_enable_x64", True)

rng = np.random.default_rng(0)
square = rng.normal(size=(2, 4, 4))
NAMES = {
    "x": rng.normal(size=(3, 4)),
    "y": rng.normal(size=(3, 4)),
    "p": rng.uniform(0.1, 0.9, size=(3, 4)),
    "v": rng.normal(size=4),
    "t": np.array([[0.0, 1, 1, -1], [1, 1, 1, -0.0], [2, 0, 2, 2]]),
    "f": rng.normal(size=(3, 4)).astype("f4"),
    "z": rng.normal(size=(3, 4)) + 1j * rng.normal(size=(3, 4)),
    "image": rng.integers(3, size=(2, 5, 6, 4)).astype(float),
    "kernel": rng.normal(size=(2, 3, 2, 4)),
    "a": square,
    "s": square @ square.swapaxes(1, 2) + np.eye(4),
    "c": square + 1j * rng.normal(size=(2, 4, 4)),
    "i": np.array([[7, -7, 0, -(2**31)], [5, 2**31 - 1, -1, 33], [1, 2, 3, 4]], "i4"),
    "j": np.array([[2, 2, 0, -1], [0, 31, 32, -3], [1, 5, 3, 0]], "i4"),
    "k": np.array([2, 0, 2, 9, -9]),
    "n": np.array(1),
    "key": jax.random.key(3),
}


def each(template, names):
    """Those of the functions of `lax` that this release of JAX has."""
    return [template.format(f"lax.{name}") for name in names.split() if hasattr(jax.lax, name)]


MODES = ["clip", "fill", "promise_in_bounds"]
CASES = {
    "real functions": [
        *each("{}(p)", "acos asin asinh atan atanh cbrt cos cosh erf erfc erf_inv exp exp2 expm1"),
        *each("{}(p)", "log log1p log2 logistic rsqrt sin sinh sqrt square tan tanh neg"),
        *each("{}(p)", "acospi asinpi atanpi exp2m1 log2p1 one_minus_square"),
        *each("{}(3 * x)", "ceil floor round sign is_finite sinpi cospi tanpi"),
        *each("{}(p, y)", "add sub mul div pow rem atan2 atan2pi max min eq ne lt le gt ge"),
        *each("{}(x, y, p)", "fma fmuladd"),
        "lax.acosh(1 + p), x**-3, x**0, x**11, lax.pow(x, j % 4), jnp.polyval(v, x)",
        "lax.round(t / 2, lax.RoundingMethod.TO_NEAREST_EVEN), lax.round(t / 2)",
        "lax.nextafter(lax.stop_gradient(x), lax.stop_gradient(y)) - x",
        "lax.reduce_precision(x * 1e3, 4, 3), lax.reduce_precision(x, 11, 52)",
        "f.astype(jnp.bfloat16), f.astype('f2'), (1e9 * x).astype('i4'), x.astype(bool)",
    ],
    "special functions": [
        *each("{}(5 * x)", "lgamma digamma bessel_i0e bessel_i1e"),
        *each("{}(3 * p, y * y)", "igamma igammac"),
        "lax.betainc(2.0, 3.5, p), lax.polygamma(2.0, p), lax.zeta(2.5, k + 9.5)",
    ],
    "kinks": [
        "abs(t)",
        "jnp.maximum(t, 1), jnp.minimum(t, t[::-1])",
        "lax.clamp(0.0, t, 1.0), lax.clamp(t[::-1], t, t[:, ::-1])",
        "t.max(1), t.min(), t.prod(1), t.argmax(1), t.argmin(0)",
        "lax.cummax(t, 1), lax.cummin(t, 1, reverse=True)",
        "jax.nn.relu(t), jax.nn.softplus(t), jnp.sort(t), lax.top_k(t[::2], 2)",
        "t.at[k % 3, 1].max(1.0), t.at[k % 3].min(t[0])",
    ],
    "complex functions": [
        *each("{}(z)", "abs conj cos cosh exp exp2 expm1 imag log log1p logistic real rsqrt"),
        *each("{}(z)", "sign sin sinh sqrt square tan tanh"),
        "lax.complex(x, y) * z / z[::-1], z**3, z ** z[::-1], z.sum(0), z.prod(1), z @ z.T",
        "lax.asin(z), lax.atanh(z), z.max(1), lax.conj(x)",
    ],
    "integers": [
        *each("{}(i, j)", "add sub mul div rem max min mulhi bitwise_and bitwise_or bitwise_xor"),
        *each("{}(i, j)", "shift_left shift_right_arithmetic shift_right_logical"),
        *each("{}(i.astype('u8') << 31, j.astype('u8'))", "div mulhi shift_right_arithmetic"),
        *each("{}(i.astype('i8') << 31, i.astype('i8'))", "mulhi"),
        *each("{}(i)", "abs neg sign clz population_count bitwise_not"),
        *each("{}(i, (1,))", "reduce_and reduce_or reduce_xor"),
        *each("{}(i > 2, (0,))", "reduce_and reduce_or reduce_xor"),
        "[lax.bitcast_convert_type(x, to) for to in ('i8', 'u2')], x",
        "lax.bitcast_convert_type(i.reshape(3, 2, 2), 'u8'), i**2, lax.select_n(j % 3, x, y, p)",
        "[op.bind(t, -t) for op in (lax.eq_to_p, lax.le_to_p, lax.lt_to_p)][0]",
    ],
    "shapes": [
        "lax.broadcast_in_dim(x[:, :1], (2, 3, 5), (1, 2)), lax.reshape(x, (2, 6), (1, 0))",
        "x[::-1, 1::2], x.T, x[None].squeeze(0), jnp.tile(x, (2, 3)), jnp.stack([x, y], 1)",
        "jnp.split(x, [1, 1], 1), jnp.unstack(x), jnp.concatenate([x, y[:0], y]), jnp.eye(3)",
        "lax.pad(x, v[0], [(1, -1, 2), (-1, 2, 0)]), lax.pad(x[:0], v[1], [(1, 1, 1), (0, 0, 0)])",
        "lax.optimization_barrier((x, i)), jnp.copy(x), jax.device_put(y)",
        "jax.ad_checkpoint.checkpoint_name(x, 'x'), lax.stop_gradient(x) * x",
    ],
    "indexing": [
        *(f"x.at[k].get(mode='{mode}')" for mode in MODES),
        *(f"x.at[n + 5, 1:3].get(mode='{mode}')" for mode in MODES),
        *(
            f"x.at[{at}].{op}({new}, mode='{mode}')"
            for mode in MODES[:2]
            for op in ("set", "add", "subtract", "max", "min")
            for at, new in [("k[1:]", "y[0]"), ("n", "v"), ("n + 7, 1", "v[0]")]
        ),
        "x.at[k[1:4]].multiply(y, unique_indices=True), x.at[k[:3], 1].set(v[:3])",
        "x.at[k].get(mode='fill', fill_value=5), x[k % 3, k % 4], x[:, k[:3, None] % 4]",
        "jnp.take_along_axis(x, j % 4, 1), jax.vmap(lambda r, m: r.at[m].add(v))(x, j % 4)",
        "jax.vmap(lambda m: lax.dynamic_slice(x, (m, m), (2, 3)))(k)",
        "jax.vmap(lambda r, m: lax.dynamic_update_slice(r, v[:2], (m,)))(x, k[1:4])",
        "lax.dynamic_slice(x, (-n, n + 9), (2, 2), allow_negative_indices=False)",
        "lax.dynamic_update_slice(x, y[:2, :2], (-n, n), allow_negative_indices=False)",
        "lax.stop_gradient(x).at[k].apply(jnp.sin), jnp.nonzero(j, size=5), jnp.unique(k, size=3)",
    ],
    "reductions": [
        "x.sum(1), x[:0].sum(0), jnp.cumsum(x, 1), lax.cumprod(x, 0, reverse=True)",
        "lax.cumlogsumexp(x, 1), f.astype('f2').astype('f4').sum(), "
        "jnp.einsum('bij,bkj->bki', a, s)",
        "lax.dot(i.astype('i1'), j.T.astype('i1'), preferred_element_type='i4'), "
        "x[:, :0] @ y.T[:0]",
        "lax.reduce(x, 0.0, lambda u, w: u + w + u * w, (0, 1))",
        "lax.reduce((x, y), (-np.inf, 0.0), lambda u, w: "
        "(jnp.maximum(u[0], w[0]), jnp.where(u[0] > w[0], u[1], w[1])), (1,))",
    ],
    "windows": [
        "lax.conv_general_dilated(image, kernel, (2, 1), [(1, 0), (-1, 2)], (1, 2), (2, 1), "
        "('NHWC', 'HWIO', 'NHWC'), feature_group_count=2)",
        "lax.reduce_window(image, -np.inf, lax.max, (1, 2, 3, 1), (1, 2, 2, 1), 'SAME')",
        "lax.reduce_window(image, np.inf, lax.min, (1, 2, 1, 1), (1, 1, 2, 1), 'VALID')",
        "lax.reduce_window(x, 0.0, lax.add, (2, 2), (1, 2), [(1, 1), (0, 1)], (2, 1), (1, 2))",
        "lax.reduce_window(j, np.int32(3), lax.mul, (2, 2), (1, 1), 'SAME')",
        "jax.grad(lambda m: (lax.reduce_window(m, -np.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "
        "'SAME') ** 3).sum())(jnp.sin(jnp.cumsum(image + 1).reshape(image.shape)))",
    ],
    "control flow": [
        "lax.cond(n > 0, jnp.sin, jnp.cos, x), [lax.switch(m, [jnp.sin, jnp.exp, "
        "abs], x) for m in k]",
        "lax.scan(lambda h, r: (jnp.tanh(h * r + v), h.sum()), v, x, reverse=True, unroll=2)",
        "lax.scan(lambda h, r: (h * r, h), v, x[:0]), lax.map(jnp.sum, x, batch_size=2)",
        "jax.vmap(lambda m: lax.while_loop(lambda u: u[0] < m, lambda u: (u[0] + 1, u[1] * 2), "
        "(0, k)))(k)",
        "jax.checkpoint(lambda u: jnp.sin(u * y))(x), lax.associative_scan(jnp.multiply, x)",
        "lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos)",
        "lax.custom_root(lambda u: u**3 - p, p, lambda _, u: jnp.cbrt(u), lambda g, "
        "u: u / g(np.ones((3, 4))))",
        "jax.scipy.sparse.linalg.cg(s[0], v, tol=1e-14)[0]",
    ],
    "random numbers": [
        "jax.random.split(key, (2, 3))[1, n], jax.random.fold_in(key, n), jax.random.key(n - 5)",
        "[jax.random.bits(key, (3, 2), to) for to in ('u1', 'u4', 'u8')], "
        "jax.random.clone(key) == key",
        "jax.vmap(jax.random.normal)(jax.random.split(key)) * v[:2], jax.random.PRNGKey(n)",
        "jax.random.split(key).at[k].get(mode='fill'), jax.random.split(key).at[n].set(key)",
        "jax.random.permutation(key, 9), jax.random.randint(key, (4,), 0, 9)",
        "jax.random.gamma(key, p), jax.random.poisson(key, 20 * lax.stop_gradient(p))",
    ],
    "solvers": [
        "jnp.linalg.cholesky(s), lax.linalg.cholesky(s, symmetrize_input=False)",
        "lax.linalg.lu(a), jax.scipy.linalg.lu(x), jnp.linalg.slogdet(c)",
        "jnp.linalg.solve(a, s), jnp.linalg.inv(c), jax.scipy.linalg.cho_solve((s[0], True), v)",
        *(
            f"lax.linalg.triangular_solve(c, c + s, left_side={left}, lower={lower}, "
            f"transpose_a={transposed}, conjugate_a={left != transposed}, unit_diagonal={lower})"
            for left, lower, transposed in [(1, 1, 0), (1, 0, 1), (0, 0, 0), (0, 1, 1)]
        ),
        "lax.linalg.tridiagonal_solve(x[0].at[0].set(0), 4 + v, x[1].at[3].set(0), y.T)",
    ],
    "factorizations": [
        "jnp.linalg.qr(a), jnp.linalg.qr(x.T), jnp.linalg.eigvalsh(c), jnp.linalg.svdvals(z)",
        "jnp.linalg.eigh(s)[1] ** 2, abs(jnp.linalg.eigh(c, UPLO='U', symmetrize_input=False)[1])",
        "[u**2 for u in jnp.linalg.svd(x, full_matrices=False)], jnp.linalg.pinv(z)",
        "jnp.sort(abs(jnp.linalg.eigvals(a))), jax.scipy.linalg.hessenberg(lax.stop_gradient(a))",
    ],
    "transforms and sorting": [
        "jnp.fft.fft(z), jnp.fft.ifft2(z), jnp.fft.rfftn(a), jnp.fft.irfft(z, 7), "
        "jnp.fft.irfft2(z)",
        "lax.sort((t, j, x), 1, num_keys=2), jnp.argsort(i.astype('u4'), 0), jnp.sort(z, 0)",
        "jnp.sort(jnp.where(t == 1, np.nan, t), descending=True).argsort(), jnp.median(x, 1)",
        "lax.top_k(x, 2), lax.top_k(i.astype('u4'), 3), lax.top_k(t[1], 4), lax.approx_min_k(x, 2)",
    ],
}


@pytest.mark.parametrize("group", CASES)
def test_values_and_gradients(group):
    check_cases(CASES[group], NAMES, scale=10)


def test_every_public_primitive_is_handled_or_refused():
    modules = jax.extend.core.primitives, jax.lax, jax.lax.linalg, jax.random
    members = (x for module in modules for x in vars(module).values())
    public = {x for x in members if isinstance(x, jax.extend.core.Primitive)}
    assert len(public) > 150
    missing = [
        primitive.name
        for primitive in public
        if not table.find_rule(primitive)
        and not releases.lowered_function(primitive)
        and not table.REFUSED.get(primitive.name)
    ]
    assert sorted(missing) == []


def test_references_inside_a_function():
    def accumulate(x):
        total = jax.new_ref(jnp.zeros(4))
        jax.lax.fori_loop(0, 3, lambda i, _: total.__setitem__(..., total[...] + x[i] ** 2), None)
        return total[...]

    check_values(accumulate, NAMES["x"])
    gradient = mlir_ad.jax.grad(lambda x: accumulate(x).sum())(NAMES["x"])
    np.testing.assert_allclose(gradient, 2 * NAMES["x"])
