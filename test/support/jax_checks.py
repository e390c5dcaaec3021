"""Compares `mlir_ad.jax` with JAX itself."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import mlir_ad.jax

#: XLA's optimizer would take most of the tests' time.
quick_jit = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
TOLERANCES = {16: 2e-2, 32: 2e-5, 64: 1e-11}


def assert_same(actual, expected, scale=1):
    """The same tree of JAX's arrays, with the same types, weak ones included."""
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for (path, got), want in zip(
        jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True
    ):
        where = jax.tree_util.keystr(path)
        assert isinstance(got, jax.Array) == isinstance(want, jax.Array), where
        assert (got.shape, got.dtype) == (want.shape, want.dtype), where
        if jnp.issubdtype(want.dtype, jax.dtypes.prng_key):
            got, want = jax.random.key_data(got), jax.random.key_data(want)
        if jnp.issubdtype(want.dtype, jnp.inexact):
            tolerance = scale * TOLERANCES[jnp.finfo(want.dtype).bits]
            got, want = (
                np.asarray(x).astype(np.result_type(x.dtype.type(0).item())) for x in (got, want)
            )
            size = np.abs(want[np.isfinite(want)]).max(initial=1e-3)
            np.testing.assert_allclose(got, want, tolerance, tolerance * size, err_msg=where)
        elif want.dtype != jax.dtypes.float0:
            np.testing.assert_array_equal(got, want, err_msg=where)


def check_values(fun, *args, scale=1):
    assert_same(mlir_ad.jax.jit(fun)(*args), quick_jit(fun)(*args), scale)


def check_gradient(fun, *args, scale=1, **options):
    expected = quick_jit(jax.value_and_grad(fun, **options))(*args)
    assert_same(mlir_ad.jax.value_and_grad(fun, **options)(*args), expected, scale)


def weighted_sum(tree):
    floats = [y for y in jax.tree.leaves(tree) if jnp.issubdtype(y.dtype, jnp.inexact)]
    weights = [np.cos(np.arange(y.size) + 1.0).reshape(y.shape) for y in floats]
    terms = (w * y.real + w * w * y.imag for w, y in zip(weights, floats, strict=True))
    return sum(map(jnp.sum, terms), jnp.zeros(()))


def check_cases(cases, names, scale=1):
    """Checks the value of each expression and its gradient in all floats, in one compilation."""
    floats = {n: x for n, x in names.items() if jnp.issubdtype(jax.typeof(x).dtype, jnp.inexact)}
    others = {n: x for n, x in names.items() if n not in floats}
    modules = {"jax": jax, "jnp": jnp, "lax": jax.lax, "np": np}
    codes = {case: compile(case, "<case>", "eval") for case in cases}

    def loss(copies, others):
        results = {case: eval(codes[case], modules | others | copies[case]) for case in cases}
        return weighted_sum(results), results

    copies = {
        case: {name: x for name, x in floats.items() if name in case_names(code)}
        for case, code in codes.items()
    }
    expected = quick_jit(jax.grad(loss, has_aux=True))(copies, others)
    assert_same(mlir_ad.jax.grad(loss, has_aux=True)(copies, others), expected, scale)


def case_names(code):
    inner = (case_names(x) for x in code.co_consts if hasattr(x, "co_names"))
    return set(code.co_names).union(*inner)
