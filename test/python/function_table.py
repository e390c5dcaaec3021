"""A use of every array function, as an expression over the arrays of `ARRAYS`."""

# ruff: noqa: E501  (a case is one line)

import re

import numpy as np

_rng = np.random.default_rng(0)
_square = _rng.standard_normal((4, 4))

ARRAYS = {
    "a": _rng.standard_normal((3, 4)),
    "b": _rng.standard_normal((3, 4)),
    "c": _rng.standard_normal((3, 1)),
    "v": _rng.standard_normal(4),
    "w": _rng.standard_normal(7),
    "s": np.array(0.7),
    "t": _rng.standard_normal((2, 3, 4)),
    "long": _rng.standard_normal(100),
    "pos": _rng.uniform(0.2, 3, (3, 4)),
    "unit": _rng.uniform(-0.9, 0.9, (3, 4)),
    "f": _rng.standard_normal((3, 4)).astype(np.float32),
    "m": _square + 3 * np.eye(4),
    "spd": _square @ _square.T + np.eye(4),
    "ms": _rng.standard_normal((2, 4, 4)) + 3 * np.eye(4),
    "image": _rng.standard_normal((2, 4, 6, 5)),
    "kernel": _rng.standard_normal((6, 4, 3, 2)),
    "empty": np.zeros((0, 4)),
    "i": np.array([[2, -7, 0, 5], [9, 1, -3, 4], [-1, 6, 8, 3]], np.int32),
    "j": np.array([3, -2, 1, 5], np.int64),
    "byte": np.array([0, 3, 200, 255], np.uint8),
    "rows": np.array([2, 0, -1, 2, 1]),
    "picks": np.array([[3, 0], [1, 1], [2, -1]]),
    "k": np.array(1),
    "mask": np.array([[1, 0, 1, 1], [0, 0, 1, 0], [1, 1, 0, 1]], bool),
    "odd": np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.5], np.float64),
}


def _each(template, names):
    return [template.format(name) for name in names.split()]


def _lines(text):
    return [case.strip() for line in text.strip().splitlines() for case in line.split(";")]


#: NumPy evaluates these as they stand.
NUMPY_CASES = [
    *_each("xp.{}(a)", "abs absolute fabs negative positive sign square reciprocal exp exp2 expm1"),
    *_each("xp.{}(a)", "sin cos tan sinh cosh tanh atan arctan asinh arcsinh cbrt sinc"),
    *_each("xp.{}(a)", "deg2rad radians rad2deg degrees real imag conj conjugate angle"),
    *_each("xp.{}(3 * a)", "floor ceil trunc rint round"),
    *_each("xp.{}(pos)", "log log2 log10 log1p sqrt"),
    *_each("xp.{}(unit)", "asin arcsin acos arccos atanh arctanh"),
    *_each("xp.{}(pos + 1)", "acosh arccosh"),
    *_each("xp.{}(odd)", "isnan isinf isfinite isposinf isneginf signbit logical_not"),
    *_each("xp.{}(a, v)", "add subtract multiply divide true_divide maximum minimum fmax fmin"),
    *_each("xp.{}(a, c)", "atan2 arctan2 hypot logaddexp copysign heaviside"),
    *_each("xp.{}(3 * a, b)", "floor_divide remainder mod fmod divmod"),
    *_each("xp.{}(i, j)", "floor_divide remainder fmod bitwise_and bitwise_or bitwise_xor"),
    *_each("xp.{}(i, j)", "equal not_equal less less_equal greater greater_equal"),
    *_each("xp.{}(mask, j - 1)", "logical_and logical_or logical_xor"),
    *_each("xp.{}(i, 2)", "left_shift right_shift bitwise_left_shift bitwise_right_shift"),
    *_each("xp.{}(pos, a)", "power pow float_power"),
    *_each("xp.{}(t)", "sum prod mean max min amax amin var std ptp argmax argmin median"),
    *_each("xp.{}(t, axis=1, keepdims=True)", "sum prod mean max min var argmax median"),
    *_each("xp.{}(t, (0, -1))", "sum prod mean max min std"),
    *_each("xp.{}(mask, 1)", "all any sum count_nonzero argmax cumsum"),
    *_each("xp.{}(a, 1)", "cumsum cumprod sort argsort flip roll diff expand_dims repeat tile"),
    *_each("xp.{}(a)", "cumsum ravel transpose matrix_transpose flip tril triu diag diagonal"),
    *_each("xp.{}(a)", "trace trapezoid copy array asarray zeros_like ones_like unstack"),
    *_each("xp.{}([a, b])", "stack concatenate concat vstack hstack column_stack block"),
    *_each("xp.{}(a, m)", "matmul dot inner kron"),
    *_each("xp.{}(v, a[0])", "matmul dot vdot vecdot outer inner append"),
    *_each("xp.pad(a, ((1, 4), (5, 2)), mode='{}')", "constant edge wrap reflect symmetric"),
    *_each("xp.convolve(w, v, '{}')", "full same valid"),
    *_each("xp.correlate(v, w, '{}')", "full same valid"),
    *_each("xp.linalg.{}(m)", "inv det slogdet svdvals qr matrix_norm vector_norm"),
    *_each("xp.linalg.{}(spd + spd.T)", "cholesky eigvalsh"),
    # The signs of vectors are arbitrary, but each column has one, which U and V share.
    "(lambda d, e: (d, e * e[0]))(*xp.linalg.eigh(spd + spd.T))",
    *_each(
        "(lambda u, d, e: (u * u[0], d, e.T * u[0]))(*xp.linalg.svd({}))",
        "m a,full_matrices=False a.T,full_matrices=False",
    ),
    *_each("xp.linalg.norm(a, {}, axis=1)", "None 0 1 3 xp.inf -xp.inf"),
    *_each("xp.linalg.norm(a, {})", "'fro' 'nuc' 1 -1 2 xp.inf"),
    *_lines("""
        -a + 2 * b - 1 / pos; a ** 2 + a ** 3 + pos ** -2 + pos ** 0.5 + 2 ** a + a ** 0; a @ v
        i ** 3; i ** abs(j); ~mask | (a > 0) & (b <= 0) ^ (i == 1); abs(i) + (+i) // 3 + i % 3
        f * 2.5 + 1; f + a; byte + 1; byte // 7; byte >> 2; byte > 100; mask * a; mask + mask
        xp.invert(i); xp.bitwise_invert(byte); xp.sign(i); xp.round(a, 1); xp.isclose(a, a + b * 1e-5)
        xp.where(mask, a, v); xp.where(a > 0, 1.0, b); xp.select([a > 1, a > 0], [a, b], -1.0)
        xp.clip(a, -0.5, pos); xp.clip(a, None, 0.3); xp.nan_to_num(odd, nan=2.0, posinf=5.0, neginf=-5.0)
        xp.allclose(a, b); xp.array_equal(a, a); xp.astype(3 * a, xp.int32); xp.astype(i, xp.float64)
        xp.sum(a, where=mask); xp.max(a, 1, where=mask, initial=0.1); xp.mean(a, 0, where=mask)
        xp.mean(5 * a, 0, xp.int32); xp.sum(i); xp.sum(empty, 0); xp.prod(empty); xp.sum(a, axis=()); xp.var(a, 0, ddof=1)
        xp.prod(xp.where(mask, a, 0.0), 1); xp.average(a, 1, pos[0]); xp.average(a, weights=pos)
        xp.nansum(xp.where(mask, a, xp.nan), 0); xp.nanmean(xp.where(mask, a, xp.nan))
        xp.nanmax(xp.where(mask, a, xp.nan), 0); xp.nanmin(xp.where(mask, a, xp.nan)); xp.percentile(a, 30.0)
        xp.nanvar(xp.where(mask, a, xp.nan), 0); xp.nanstd(xp.where(mask, a, xp.nan), ddof=1)
        xp.cumulative_sum(a, axis=0, include_initial=True); xp.cumulative_prod(v)
        xp.diff(w, 2, prepend=s); xp.trapezoid(a, v); xp.trapezoid(a, dx=c, axis=1); xp.quantile(a, xp.array([0.1, 0.75]), axis=1)
        xp.sort(long); xp.argsort(i % 2, axis=None, stable=True); xp.argsort(odd, stable=True)
        xp.searchsorted(xp.sort(long), a); xp.searchsorted(xp.sort(j), i, side='right')
        xp.interp(a, xp.sort(w), w ** 2); xp.polyval(v, a); xp.argmax(odd)
        xp.reshape(t, (4, -1)); xp.reshape(t, (6, 1, 4), order='F'); xp.reshape(empty, (2, 0, 2))
        xp.permute_dims(t, (1, 2, 0)); xp.swapaxes(t, 0, 2); xp.moveaxis(t, (0, 1), (-1, 0))
        xp.squeeze(c); xp.atleast_1d(s); xp.atleast_2d(v); xp.broadcast_to(c, (2, 3, 4))
        xp.broadcast_arrays(c, v); xp.concatenate([a, c, b], 1); xp.concatenate([empty, a])
        xp.stack([s, v[1], 2.0]); xp.split(a, 2, 1); xp.split(w, [2, 3]); xp.array_split(w, 3)
        xp.block([[a, c], [v[None], s]]); xp.roll(a, (1, -6), (0, 1)); xp.roll(w, k)
        xp.tile(a, (2, 1, 2)); xp.repeat(a, 2, 0); xp.repeat(v, np.array([1, 0, 3, 2]))
        xp.pad(a, 1, constant_values=s); xp.pad(a, (1, 2), constant_values=((1, 2), (3, 4)))
        xp.array([[s, 1], [v[0], v[1]]]); xp.full((2, 3), s); xp.full_like(a, s); xp.zeros((2, 3))
        xp.ones(3, xp.int32); xp.empty((0, 2)); xp.empty_like(empty); xp.arange(2, 11, 3)
        xp.arange(0, 1, 0.25); xp.arange(5, 0, -2); xp.linspace(s, v, 5); xp.logspace(0, s, 3)
        xp.eye(3, 4, 1); xp.identity(2); xp.tri(3, 4, -1, float); xp.tril(t, 1); xp.triu(t, -1)
        xp.diag(v); xp.diag(v, -2); xp.diag(v, 1); xp.diagonal(t, -1, 2, 1); xp.trace(t, 1)
        m[xp.tril_indices(4, -1)]; m[xp.triu_indices(4)]; m[xp.diag_indices(4)]; xp.meshgrid(v, w)
        a[1]; a[-1, 2]; a[1:]; a[:, ::2]; a[::-1, -2::-2]; w[5:1:-3]; w[4:2]; w[-20:20]; s[None]
        t[..., None, 1]; t[k]; t[:, k, 1:]; t[-k, ::-1]; a[rows]; a[rows, rows]; a[:, picks]
        t[:, rows, 1:3]; t[rows % 2, :, rows]; t[0, :, rows]; t[None, :, rows, None]
        t[:, rows[:, None], picks[0]]; t[::-1, rows, k]; a[np.array([True, False, True])]
        t[:, rows, ..., rows]; a[byte % 3]; a[xp.newaxis][xp.s_[0, 1:]]
        xp.take(a, rows, 1); xp.take(a, i); xp.take(a, i, 0, mode='clip'); xp.take(w, i, mode='wrap')
        xp.take_along_axis(a, picks, 1); xp.take_along_axis(a[:1], picks, 1)
        t @ m; ms @ t.mT; v @ ms; ms @ v; t[:1] @ ms; i @ j; empty.T @ empty; f @ f.T
        xp.dot(t, ms); xp.tensordot(t, a); xp.tensordot(t, ms, ([0, 2], [0, 1])); xp.vecdot(t, v)
        xp.cross(a.T, b.T); xp.linalg.cross(a.T, c.T); xp.linalg.outer(v, w); xp.linalg.matmul(a, m)
        xp.linalg.vecdot(a, b); xp.linalg.tensordot(t, a); xp.linalg.matrix_transpose(t)
        xp.einsum('ij,kj', a, b); xp.einsum('...ij,...jk->...ik', t, ms); xp.einsum('ii', m)
        xp.einsum('bii->ib', ms); xp.einsum('ijk->kj', t); xp.einsum('ij,ij->j', a, c)
        xp.einsum('ij,jk,kl,l->i', a, m, spd, v); xp.einsum(',i,j->i', s, v, w)
        xp.einsum(a, [0, 1], v, [1], [0]); xp.einsum('iij,j', ms.T, v[:2])
        xp.linalg.solve(m, v); xp.linalg.solve(ms, a.T); xp.linalg.det(ms); xp.linalg.det(m[:3, :3])
        xp.linalg.det(m[:2, :2]); xp.linalg.matrix_power(m, 3); xp.linalg.matrix_power(m, -2)
        xp.linalg.cond(m); xp.linalg.pinv(a); xp.linalg.multi_dot([a, m, v]); xp.lexsort([j, j % 2])
        xp.linalg.diagonal(ms, offset=1), xp.linalg.trace(ms); xp.linalg.tensorinv(m.reshape(4, 2, 2), 1)
        xp.linalg.tensorsolve(m.reshape(2, 2, 4), b[:2, :2]); xp.abs(xp.fft.fft2(a)); xp.fft.irfft(xp.fft.rfft(w) ** 2, 7)
        xp.linalg.qr(a.T); xp.linalg.norm(t, axis=(2, 0), keepdims=True)
        a.T.reshape(2, 6).sum(0); t.transpose(1, 0, 2).flatten(); a.dot(v).clip(0, 1).mean()
        xp.abs(a + 1j * b); xp.real(xp.exp(a * 1j) * (b - 2j)); xp.imag(xp.conj(a + 1j) / (b + 2j))
    """),
]

_NCHW = "image, kernel"
OTHER_CASES = [
    *_each(
        "nn.{}(3 * a)", "relu relu6 sigmoid tanh softplus log_sigmoid soft_sign silu swish mish"
    ),
    *_each("nn.{}(3 * a)", "leaky_relu elu celu selu gelu glu hard_tanh hard_sigmoid hard_silu"),
    *_each("nn.{}(3 * a)", "hard_swish softmax log_softmax logsumexp standardize"),
    *_each("special.{}(3 * a)", "erf erfc expit ndtr gammaln digamma i0 i0e i1 i1e"),
    "special.gammainc(pos[0] + 1, pos)",
    "special.polygamma(2, pos)",
    *_each("lax.{}(pos)", "abs cos exp log neg rsqrt sin sqrt tanh logistic erf erfc lgamma"),
    *_each("lax.{}(pos, a)", "add sub mul div max min pow"),
    *_each("lax.{}(a, 1, reverse=True)", "cumsum cumprod cummax cummin"),
    *_each("a.at[1:, ::2].{}(c[1:])", "set add subtract multiply divide min max"),
    "pos.at[1:, ::2].power(c[1:])",
    *_each("a.at[rows].{}(v)", "add subtract min max"),
    *_each("random.{}(random.key(k), (2, 3))", "bits uniform normal exponential gumbel"),
    *_each("random.{}(random.PRNGKey(7), (5,), xp.float32)", "uniform normal"),
    *_each(f"lax.conv_general_dilated({_NCHW}, (2, 1), '{{}}')", "VALID SAME SAME_LOWER"),
    *_each(
        "lax.reduce_window(image, {}, (1, 1, 3, 2), (1, 1, 2, 2), 'SAME')",
        "0.,lax.add -xp.inf,lax.max",
    ),
    *_lines(f"""
        xp.rint(i), xp.angle(i), xp.trapezoid(i); i / 2; i * 1.5; f + i; byte + i; xp.mean(i); xp.sin(i); f * s; xp.where(i != 0, xp.floor_divide(j, i), 0); xp.mod(i, 0); i << 40
        xp.astype(odd, xp.int32); xp.cumsum(i); xp.float32(a); xp.astype(a, xp.bfloat16) * 2
        xp.sum(xp.astype(a, xp.float16), 0); xp.sort(a, 0, descending=True); a.at[i].get(); a.at[:, k + 7].get()
        xp.take(a, i, 1); xp.take_along_axis(a, i, 1); xp.bincount(abs(j), v, length=5)
        a.at[k].set(v); a.at[k + 5].set(v); a.at[7].add(1.0); a.at[::-1, 0].set(v[1:])
        a.at[picks[0]].set(b[:2]); t.at[:, rows[:2], 1:].set(s); a.at[j, 1].add(v); s.at[...].set(2.0)
        a.at[rows[:2], picks[0]].set(v[:2]); a.at[j].add(m, mode='clip'); i.at[rows].multiply(2)
        a.at[j].get(mode='fill', fill_value=0.5); a.at[np.array([True, False, True])].set(v)
        nn.gelu(a, approximate=False); nn.softmax(a, 0, where=mask); nn.one_hot(i, 5, axis=1)
        nn.sigmoid(f); special.erfinv(unit); lax.erf_inv(unit); special.logit(pos / 4)
        special.xlogy(a, pos); special.xlog1py(a, pos); special.betaln(pos, pos[0])
        special.logsumexp(a, 1, b=pos, keepdims=True); special.logsumexp(a, 0, b=b, return_sign=True)
        sla.solve_triangular(m, v); sla.solve_triangular(ms, ms, 1, True, True); sla.cholesky(spd + spd.T)
        sla.cho_solve(sla.cho_factor(spd + spd.T, lower=True), a.T); sla.solve(m, v)
        sla.lu_factor(m[::-1]); sla.lu_solve(sla.lu_factor(m[::-1]), a.T, 1)
        xp.linalg.lstsq(a.T, v); xp.linalg.matrix_rank(a); lax.linalg.tridiagonal_solve(0 * v + (j != 3), 4 + v, 0.5 * (j != 5), a.T)
        special.betainc(1.5, 2.5, pos / 4); special.gammaincc(2.5, pos); special.zeta(2.5, pos)
        lax.betainc(1.5, 2.5, pos / 4); lax.igamma(2.5, pos); lax.igammac(2.5, pos); lax.zeta(2.5, abs(j) + 0.5)
        lax.igamma_grad_a(2.5, abs(j) + 0.5); lax.bessel_i0e(a), lax.bessel_i1e(a)
        lax.digamma(pos), lax.polygamma(1.0, pos)
        lax.eq(j, 1), lax.ne(j, 1), lax.lt(j, 1), lax.le(j, 1), lax.gt(j, 1), lax.ge(j, 1)
        lax.sign(a), lax.floor(a), lax.ceil(a), lax.log1p(pos), lax.expm1(a), lax.tan(a), lax.square(a)
        lax.rem(a, pos), lax.integer_pow(a, 3), lax.atan2(a, b), lax.bitwise_not(j)
        lax.bitwise_and(j, 6), lax.bitwise_or(j, 6), lax.bitwise_xor(j, 6)
        lax.reshape(a, (2, 6), (1, 0)), lax.concatenate([a, c], 1), lax.transpose(t, (1, 0, 2)), lax.rev(a, (1,))
        lax.dot(a, v, precision=lax.Precision.HIGHEST); lax.div(j, 2); lax.select(mask, a, b); lax.clamp(-0.5, a, 0.5); lax.top_k(a, 2); lax.top_k(a, 2, axis=0)
        lax.convert_element_type(a, xp.float32); lax.dot_general(t, ms, (((2,), (1,)), ((0,), (0,))))
        lax.associative_scan(xp.multiply, w); lax.associative_scan(xp.add, t, True, 2)
        lax.dynamic_slice(a, (k, 3), (2, 2)); lax.dynamic_update_slice(a, b[:2, :2], (-1, k))
        lax.dynamic_slice_in_dim(a, k - 3, 2, 1); lax.dynamic_index_in_dim(t, k, 1, False)
        lax.dynamic_update_slice_in_dim(a, c, k, 1); lax.dynamic_update_index_in_dim(a, v, k, 0)
        lax.slice(a, (0, 1), (3, 4), (2, 2)); lax.slice_in_dim(t, 1, None, 2, 2)
        lax.pad(a, s, [(1, -1, 2), (-1, 2, 0)]); lax.conv({_NCHW}, (1, 1), 'SAME')
        lax.conv_general_dilated({_NCHW}, (1, 2), [(2, -1), (0, 3)], (2, 1), (1, 2))
        lax.conv_general_dilated(image, kernel[:, :2], (1, 1), 'SAME', feature_group_count=2)
        lax.conv_general_dilated({_NCHW}, (1, 1), 'VALID', batch_group_count=2)
        lax.conv_general_dilated(t, kernel[:2, :, 0], (1,), 'SAME', dimension_numbers=('NWC', 'WIO', 'NWC'))
        lax.reduce_window(a, xp.inf, lax.min, (2, 2), (1, 1), [(0, 1), (1, 0)])
        lax.reduce_window(a, 0.0, lax.add, (2, 2), (1, 1), 'VALID', (1, 2), (2, 1))
        lax.scan(lambda h, x: (xp.tanh(h @ m + x), h.sum()), v, a)
        lax.scan(lambda h, x: (h * x[0] + x[1], h), 1.0, (v, a[0]), reverse=True)
        lax.scan(lambda h, x: (h + x, x), v, empty); lax.map(lambda x: xp.sin(x) * v, a)
        lax.map(xp.sin, w, batch_size=3); lax.fori_loop(1, 4, lambda n, x: x * v[n] + n, a)
        lax.cond(s > 0, lambda x: x * v, xp.sin, a); lax.cond(k > 3, lambda: s, lambda: 2.0)
        lax.switch(k, [xp.sin, lambda x: x * s, xp.exp], a); lax.switch(k + 5, [xp.sin, xp.exp], a)
        lax.while_loop(lambda n: n < 20, lambda n: 2 * n + 1, k)
        lax.custom_linear_solve(lambda x: m @ x, v, lambda _, y: xp.linalg.solve(m, y), lambda _, y: xp.linalg.solve(m.T, y))
        lax.custom_root(lambda x: x * x - pos, pos, lambda _, x: xp.sqrt(x), lambda g, y: y / g(xp.ones_like(y)))
        random.split(random.PRNGKey(k), 3); random.fold_in(random.PRNGKey(-5), k)
        random.uniform(random.key(k), (3, 4), minval=a, maxval=a + pos); random.bernoulli(random.key(k), pos / 4)
        random.randint(random.key(k), (9,), -3, 1000); random.randint(random.key(k), (9,), 0, 7, xp.int32)
        random.categorical(random.key(k), a); random.categorical(random.key(k), a, 0, (2, 4))
        random.permutation(random.key(k), 100); random.permutation(random.key(k), a, 1)
        random.choice(random.key(k), w, (3,), False); random.choice(random.key(k), 4, (6,), p=pos[0] / pos[0].sum())
        random.choice(random.key(k), a, (2,)); random.truncated_normal(random.key(k), -1.0, pos)
    """),
]


def arrays_of(case):
    """The arrays that a case names."""
    names = set(re.findall(r"(?<![.'\w])[a-z]+\b(?!['=])", case))
    return {name: array for name, array in ARRAYS.items() if name in names}


def namespace(library):
    """The names in a case, for `mlir_ad` or `jax`."""
    return {
        "special": library.scipy.special,
        "sla": library.scipy.linalg,
        "np": np,
        "xp": library.numpy,
        "lax": library.lax,
        "nn": library.nn,
        "random": library.random,
    }


def as_function(case, names):
    """The case as a function of its arrays, which returns a flat list."""
    code = compile(case, "<case>", "eval")

    def flatten(result):
        is_nested = isinstance(result, tuple | list)
        return [x for item in result for x in flatten(item)] if is_nested else [result]

    def function(*arrays):
        return flatten(eval(code, names | dict(zip(arrays_of(case), arrays, strict=True))))

    return function


def assert_agree(got, wanted, what, narrowest=np.float64):
    """Compares lists of arrays, to the precision of their narrowest float."""
    assert len(got) == len(wanted), what
    for x, y in zip(map(np.asarray, got), map(np.asarray, wanted), strict=True):
        assert (x.shape, x.dtype) == (y.shape, y.dtype), what
        if x.dtype.kind in "biu":
            np.testing.assert_array_equal(x, y, err_msg=what)
            continue
        tolerance = {2: 2e-2, 4: 2e-5}.get(min(x.itemsize, np.dtype(narrowest).itemsize), 1e-10)
        wide = np.complex128 if x.dtype.kind == "c" else np.float64
        np.testing.assert_allclose(
            x.astype(wide), y.astype(wide), tolerance, tolerance, err_msg=what
        )
