import re

import numpy as np
import pytest
from helpers import line

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import errors, lax

X = np.ones((2, 3))


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (lambda x: x + jnp.ones(2), TypeError, r"add got shapes .* \(2, 3\), \(2,\)"),
        (lambda x: x @ x, TypeError, r"matmul got shapes \(2, 3\) and \(2, 3\)"),
        (lambda x: x.reshape(4, -1), TypeError, "cannot reshape"),
        (lambda x: x.reshape(-1, -1), TypeError, "cannot reshape"),
        (lambda x: x.sum(2), ValueError, "axis 2 is out of bounds"),
        (lambda x: x.sum((0, 0)), ValueError, "repeated axis"),
        (lambda x: jnp.max(x[:0]), ValueError, "empty axis"),
        (lambda x: x[2], IndexError, "index 2 is out of range"),
        (lambda x: x[0, 0, 0], IndexError, "too many indices"),
        (lambda x: x[0.5], TypeError, "must be an integer"),
        (lambda x: x[np.ones(3, bool)], IndexError, "mask of shape"),
        (lambda x: x[[0, 1], [0, 1, 2]], IndexError, "do not broadcast"),
        (lambda x: x.at[0].set(jnp.ones(2)), ValueError, "cannot broadcast"),
        (lambda x: jnp.zeros(3, int).at[0].set(x[0, 0]), TypeError, "cannot store"),
        (lambda x: x.__setitem__(0, 1), TypeError, r"x.at\[i\].set"),
        (lambda x: jnp.concatenate([x, x.T]), TypeError, "cannot concatenate"),
        (lambda x: jnp.einsum("ij,ij", x, x.T), TypeError, "2 meets 3"),
        (lambda x: jnp.einsum("i", x), ValueError, "do not fit"),
        (lambda x: jnp.einsum("ij->k", x), ValueError, "k"),
        (lambda x: jnp.pad(x, -1), ValueError, "negative"),
        (lambda x: jnp.sin("x"), TypeError, "expected an array"),
        (lambda x: x & 1, TypeError, "does not take arrays of dtype float64"),
        (lambda x: jnp.linalg.inv(x), ValueError, "square matrices"),
        (lambda x: np.asarray(x), errors.TracerArrayConversionError, "mlir_ad.numpy"),
        (lambda x: np.fft.fft(x), errors.TracerArrayConversionError, "fft"),
        (
            lambda x: np.add(x, 1, out=np.ones((2, 3))),
            errors.TracerArrayConversionError,
            "plain call",
        ),
        (lambda x: lax.dynamic_slice(x, (0, 0), (3, 1)), TypeError, "cannot fit"),
        (lambda x: lax.scan(lambda c, r: (r, None), 0.0, x), TypeError, "keep its shape and dtype"),
        (lambda x: lax.scan(lambda c, r: c, 0.0, x), TypeError, "must return a pair"),
        (lambda x: lax.scan(lambda c, r: (c, r), 0.0, (x, x.T)), ValueError, "one length"),
        (lambda x: lax.while_loop(lambda y: y > 0, jnp.sin, x), TypeError, "bool of rank 0"),
        (lambda x: lax.cond(True, jnp.sin, jnp.sum, x), TypeError, "same structure, shapes"),
        (lambda x: lax.conv(x[None], x.T[None], (1,), "SAME"), ValueError, "takes 3 features"),
        (lambda x: ad.vmap(jnp.add)(x, x.T), ValueError, "axes of one size"),
        (lambda x: ad.vmap(jnp.sin, 2)(x), ValueError, "cannot map over axis 2"),
        (lambda x: ad.vmap(jnp.add, (0, 0, 0))(x, x), ValueError, "in_axes must be a prefix"),
        (lambda x: ad.vmap(jnp.sin, out_axes=None)(x), ValueError, "out_axes is None"),
        (lambda x: ad.grad(jnp.sin)(x), TypeError, r"scalar output, .* float64\[2,3\]"),
        (lambda x: ad.grad(jnp.sin)(1), TypeError, "floating-point arguments"),
        (lambda x: ad.grad(jnp.argmax)(x), TypeError, "floating-point output"),
        (lambda x: ad.grad(jnp.sum, 1)(x), TypeError, "out of range"),
        (lambda x: ad.grad(jnp.sum, (0, 0))(x), ValueError, "twice"),
        (lambda x: ad.grad(jnp.sum, has_aux=True)(x), TypeError, "must return a pair"),
        (lambda x: ad.jvp(jnp.sin, (x,), (x[0],)), TypeError, "must have the shape"),
        (lambda x: ad.jvp(jnp.sin, (x,), (x.astype("f4"),)), TypeError, "must have the dtype"),
        (lambda x: ad.vjp(jnp.sin, x)[1](x, x), TypeError, "takes one argument"),
        (lambda x: ad.jit(jnp.sin)("x"), TypeError, "static_argnums"),
        (lambda x: ad.jit(jnp.sum, static_argnums=1)(x, [0]), ValueError, "cannot be hashed"),
        (lambda x: ad.random.normal(x), TypeError, "expected one key"),
    ],
)
def test_mistake_is_explained(run, use, error, message):
    with pytest.raises(error, match=message):
        run(lambda x: ad.jvp(use, (x,), (x,)))(X)


@pytest.mark.parametrize(
    ("use", "error", "remedy"),
    [
        (lambda x: 1 if x > 0 else 0, errors.TracerBoolConversionError, "lax.cond"),
        (lambda x: jnp.zeros(x), errors.TracerIntegerConversionError, "static_argnums"),
        (lambda x: jnp.ones(3)[:x], errors.TracerIntegerConversionError, "dynamic_slice"),
        (lambda x: jnp.arange(x), errors.ConcretizationTypeError, "static"),
        (lambda x: jnp.ones(3)[jnp.arange(3) > x], errors.NonConcreteBooleanIndexError, "where"),
        (float, errors.ConcretizationTypeError, "not known yet"),
    ],
)
def test_traced_value_has_no_contents(use, error, remedy):
    with pytest.raises(error, match=remedy):
        ad.jit(use)(1)


def test_message_names_the_line_that_made_the_value():
    def f(x):
        is_positive = x > 0
        return x if is_positive else -x

    with pytest.raises(errors.TracerBoolConversionError, match=line(-3)):
        ad.jit(f)(1.0)


@pytest.mark.parametrize("transform", [ad.jit, ad.grad, lambda f: lambda x: ad.vmap(f)(np.ones(2))])
def test_leaked_tracer(transform):
    leaked = []
    transform(lambda x: leaked.append(x * 2) or x)(1.0)
    where = line(-1)
    for use in (jnp.sin, float, ad.jit(jnp.sin), ad.grad(jnp.sin), lambda y: ad.jit(lambda: y)()):
        with pytest.raises(errors.UnexpectedTracerError, match=where):
            use(leaked[0])


def test_first_nan_is_located(run):
    def f(x):
        y = jnp.exp(x)
        z = jnp.log(-y)
        return jnp.sum(z * 2)

    g = run(ad.value_and_grad(f))
    with ad.debug_nans(), pytest.raises(FloatingPointError, match=line(-4)):
        g(np.ones(3))
    assert np.isnan(g(np.ones(3))[0])


def test_absorbed_infinity_is_located(run):
    def f(x):
        return jnp.sqrt(x) * jnp.sqrt(x)

    with ad.debug_nans(), pytest.raises(FloatingPointError, match=line(-2)):
        run(ad.grad(f))(0.0)


def test_nonlinear_function_has_no_transpose():
    with pytest.raises(errors.CompileError, match=line(1)):
        ad.linear_transpose(lambda x: jnp.sin(x), 1.0)(1.0)


def test_result_too_large_for_memory():
    with pytest.raises(MemoryError):
        ad.jit(lambda x: jnp.full((2**25, 2**25), x))(1.0)


def test_odd_file_and_function_names():
    path, names = 'a "b"\\%v1 @c\n\udcff.py', {"jnp": jnp}
    f = eval(compile("lambda x: jnp.sin(x)", path, "eval"), names)
    f.__name__ = '1 "é" %a0'
    assert ad.jit(ad.grad(ad.jit(f)))(0.0) == 1


def test_bad_options():
    for name, value in [
        ("tie", "first"),
        ("ties", "none"),
        ("threads", 0),
        ("jax_enable_x64", False),
    ]:
        with pytest.raises(ValueError, match=re.escape(name[-3:]) + "|64"):
            ad.config.update(name, value)


def test_a_missing_function_points_to_jax():
    with pytest.raises(AttributeError, match=r"`jax.numpy` has it.*`mlir_ad.jax.jit`"):
        ad.numpy.polyfit  # noqa: B018
