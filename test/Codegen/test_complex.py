"""Complex values are split into their parts, and still give NumPy's numbers."""

import platform

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import lax

DTYPES = [np.complex64, np.complex128]
CPUS = ["", "x86-64-v3"] if platform.machine() == "x86_64" else [""]


def normal(shape, dtype=np.complex128, seed=0):
    real, imag = np.random.default_rng(seed).normal(size=(2, *shape))
    return np.asarray(real + 1j * imag, dtype)


def assert_close(got, want):
    assert_allclose(got, want, 0, 40 * np.finfo(got.dtype).eps * np.max(np.abs(want), initial=0))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("m", "k", "n"), [(3, 2, 3), (40, 50, 1), (33, 70, 45)])
def test_product_and_its_gradient(m, k, n, dtype):
    a, b, weights = normal((m, k), dtype), normal((k, n), dtype, 1), normal((m, n), dtype, 2)

    @ad.jit
    def both(a, b, weights):
        product, pull = ad.vjp(jnp.matmul, a, b)
        return product, *pull(weights)

    for got, want in zip(both(a, b, weights), (a @ b, weights @ b.T, a.T @ weights), strict=True):
        assert_close(got, want)


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("shapes", [("?x?", "?x?", "?x?"), ("21x300", "300x35", "21x35")])
def test_named_product_adds_to_its_destination(shapes, cpu):
    a, b, c = (f"tensor<{shape}xcomplex<f32>>" for shape in shapes)
    module = ad.parse(f"""
      func.func @f(%a: {a}, %b: {b}, %c: {c}) -> {c} {{
        %y = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}
        return %y : {c}
      }}""")
    a, b, c = (normal(shape, np.complex64) for shape in [(21, 300), (300, 35), (21, 35)])
    with ad.config.override(cpu=cpu):
        result, pull = ad.vjp(ad.jit(module.f), a, b, c)
        got = result, *pull(c)
    for part, want in zip(got, (a @ b + c, c @ b.T, a.T @ c, c), strict=True):
        assert_close(part, want)


def test_product_keeps_the_digits_of_a_small_part():
    a, b = normal((16, 16)).real, normal((16, 16), seed=1).real
    assert_close(ad.jit(jnp.matmul)(a + 1e-100j * a, b + 0j).imag, 1e-100 * a @ b)


def test_masked_row_of_nan_stays_out_of_a_products_gradient():
    x, w = normal((16, 12)), normal((12, 10), seed=1)
    x[3] = complex(np.nan, np.inf)
    kept = np.arange(16)[:, None] != 3
    gradient = ad.jit(ad.grad(lambda w, x: jnp.where(kept, x @ w, 0).real.sum()))(w, x)
    assert_close(gradient, np.where(kept, x, 0).T @ np.ones((16, 10)))


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("element", ["f32", "f64"])
def test_every_length_of_a_dynamic_array(element, cpu):
    module = ad.parse(f"""
      !z = complex<{element}>
      func.func @f(%a: tensor<?x!z>, %b: tensor<?x!z>) -> (tensor<?x!z>, tensor<?x!z>) {{
        %c = linalg.map {{ complex.mul }} ins(%a, %b : tensor<?x!z>, tensor<?x!z>)
                                          outs(%a : tensor<?x!z>)
        return %c, %b : tensor<?x!z>, tensor<?x!z>
      }}""")
    with ad.config.override(cpu=cpu):
        for length in range(70):
            a, b = normal((2, length), DTYPES[element == "f64"])
            product, same = module.f(a, b)
            assert_close(product, a * b)
            assert_array_equal(same, b)


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
def test_every_second_real_element(dtype, cpu):
    x = np.arange(101).astype(dtype)
    f = ad.jit(lambda x: (x.at[1::2].set(x[2::2]), jnp.stack([x, -x], -1), jnp.pad(x, 3)[::2]))
    with ad.config.override(cpu=cpu):
        moved, stacked, padded = f(x)
    assert_array_equal(moved, x + x % 2)
    assert_array_equal(stacked, np.stack([x, -x], -1))
    assert_array_equal(padded, np.pad(x, 3)[::2])


def rotate(z):
    def step(state, row):
        state = lax.cond(row[0].real > 0, lambda: state * row, lambda: state + row.conj())
        return state / (1 + abs(state)), state

    return lax.scan(step, z[0], z)[1]


def iterate(z):
    return lax.while_loop(lambda c: c[0] < 3, lambda c: (c[0] + 1, c[1] * z + 1j), (0, z))[1]


PROGRAMS = {
    "scan and cond": rotate,
    "while": iterate,
    "switch": lambda z: lax.switch(jnp.argmax(z[0, :2].real), [jnp.exp, jnp.sqrt], z),
    "pad and concatenate": lambda z: jnp.concatenate(
        [jnp.pad(z, 1, constant_values=2j)[1:-1].T] * 2
    ),
    "reshape": lambda z: z.reshape(-1).reshape(4, -1),
    "one element": lambda z: z[:1, :1].reshape(()),
    "gather and scatter": lambda z: z.at[np.array([1, 1, 4])].add(z[np.array([0, 5, 0])] * 1j),
    "constants": lambda z: z * normal((20,), seed=3) + jnp.full(z.shape, 1 - 2j),
    "checkpoint": ad.checkpoint(lambda z: jnp.sin(z * z)),
    "running product": lambda z: jnp.prod(z, 0) + jnp.cumprod(z, 1),
    "convolution": lambda z: jnp.convolve(z[0], z[1]),
    "host call": lambda z: z * ad.pure_callback(np.square, z, lax.stop_gradient(z * 1j)),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_program_agrees_with_plain_loops_on_complex_values(name):
    def both(z):
        result, pull = ad.vjp(PROGRAMS[name], z)
        return result, *pull(result * (1 + 2j))

    z = normal((12, 20))
    with ad.config.override(optimize=False):
        wanted = ad.jit(both)(z)
    for got, want in zip(ad.jit(both)(z), wanted, strict=True):
        assert_close(got, want)


def test_recursion_and_forall_and_an_op_that_is_not_split():
    module = ad.parse("""
      !z = complex<f64>
      !row = tensor<20x!z>
      func.func private @power(%z: !z, %n: index) -> !z {
        %c1 = arith.constant 1 : index
        %more = arith.cmpi ugt, %n, %c1 : index
        %y = scf.if %more -> !z {
          %m = arith.subi %n, %c1 : index
          %p = func.call @power(%z, %m) : (!z, index) -> !z
          %q = complex.mul %p, %z : !z
          scf.yield %q : !z
        } else {
          scf.yield %z : !z
        }
        return %y : !z
      }
      func.func @f(%x: !row, %scale: !z) -> (!row, !z) {
        %c3 = arith.constant 3 : index
        %y = scf.forall (%i) in (20) shared_outs(%out = %x) -> !row {
          %z = tensor.extract %x[%i] : !row
          %cube = func.call @power(%z, %c3) : (!z, index) -> !z
          %part = tensor.from_elements %cube : tensor<1x!z>
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %part into %out[%i] [1] [1] : tensor<1x!z> into !row
          }
        }
        %kept = bufferization.alloc_tensor() copy(%y) : !row
        %last = tensor.extract %kept[%c3] : !row
        %scaled = complex.mul %last, %scale : !z
        return %kept, %scaled : !row, !z
      }""")
    x = normal((20,))
    cubes, scaled = module.f(x, np.complex128(2j))
    assert_close(cubes, x**3)
    assert_close(scaled, x[3] ** 3 * 2j)
