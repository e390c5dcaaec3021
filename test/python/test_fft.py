import numpy as np
import pytest
from helpers import assert_close, normal

import mlir_ad as ad
import mlir_ad.numpy as jnp


def signal(*shape):
    return normal(*shape) + 1j * normal(*shape, seed=1)


def assert_near(got, wanted, dtype):
    """An FFT is accurate in the norm, to a few roundings."""
    assert got.shape == wanted.shape
    assert np.linalg.norm(got - wanted) <= 8 * np.finfo(dtype).eps * np.linalg.norm(wanted)


@pytest.mark.usefixtures("three_threads")
@pytest.mark.parametrize("cpu", ["", "x86-64-v3", "x86-64-v2"])
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_every_kind_of_length(dtype, cpu):
    """Each radix, Bluestein's method, the four-step method, and lines that leave lanes idle."""
    lengths = [*range(1, 80), 97, 128, 134, 243, 500, 512, 514, 1000, 1024, 4489, 10007, 65536]
    with ad.config.override(cpu=cpu):
        for n in lengths:
            for rows in (1, 19):
                z = signal(rows, n).astype(dtype)
                x, wide = z.real.copy(), z.astype(complex)
                assert_near(jnp.fft.fft(z), np.fft.fft(wide), dtype)
                assert_near(jnp.fft.ifft(z), np.fft.ifft(wide), dtype)
                assert_near(jnp.fft.rfft(x), np.fft.rfft(wide.real), dtype)
                assert_near(jnp.fft.irfft(z, n), np.fft.irfft(wide, n), dtype)


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 71, 1), (5, 1, 9), (73, 6, 17), (2, 600, 34)])
def test_several_axes(shape):
    z = signal(2, *shape)
    for name, x in (("fftn", z), ("ifftn", z), ("rfftn", z.real), ("irfftn", z)):
        got = getattr(jnp.fft, name)(x, shape, (1, 2, 3))
        assert_near(got, getattr(np.fft, name)(x, shape, (1, 2, 3)), complex)


@pytest.mark.parametrize("norm", [None, "ortho", "forward"])
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_lengths_axes_and_norms(name, norm):
    x = normal(7, 3, 6) if name in ("rfft", "ihfft") else signal(7, 3, 6)

    def run(fft, x):
        results = [getattr(fft, name)(x, n, 0, norm) for n in (None, 4, 15)]
        return results + ([] if "h" in name else [getattr(fft, name + "2")(x, (4, 9), (2, 0), norm)])

    assert_close(ad.jit(lambda x: run(jnp.fft, x))(x), run(np.fft, x))


def test_frequencies_and_shifts():
    for n in (4, 7):
        for name in ("fftfreq", "rfftfreq"):
            assert_close(getattr(jnp.fft, name)(n, 0.3), getattr(np.fft, name)(n, 0.3))
        for name in ("fftshift", "ifftshift"):
            assert_close(getattr(jnp.fft, name)(normal(n, 3)), getattr(np.fft, name)(normal(n, 3)))


def test_a_row_of_nan_stays_in_its_row():
    x = normal(20, 48)
    x[3, 5] = np.nan
    assert np.isnan(jnp.fft.rfft(x)).any(1).tolist() == [row == 3 for row in range(20)]


def test_gradient_for_a_dynamic_length():
    def energy(x):
        spectrum = jnp.fft.rfft(x)
        return jnp.sum(jnp.fft.irfft(3 * spectrum, x.shape[0]) ** 2)

    gradient = ad.jit(ad.grad(energy), dynamic_axes=0)
    for n in (2, 9, 200):
        assert_close(gradient(normal(n)), 18 * normal(n))
        assert_close(ad.grad(energy)(normal(n)), 18 * normal(n))


def test_errors():
    with pytest.raises(ValueError, match="at least 1"):
        jnp.fft.fft(np.zeros(0))
    with pytest.raises(TypeError, match="takes real numbers"):
        jnp.fft.rfft(signal(4))
    with pytest.raises(ValueError, match="norm must be"):
        jnp.fft.hfft(signal(4), norm="unit")
    with pytest.raises(AssertionError, match="not positive"):
        ad.jit(jnp.fft.fft, dynamic_axes=0)(np.zeros(0))
