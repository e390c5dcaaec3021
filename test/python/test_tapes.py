import tracemalloc

import numpy as np
import pytest
from helpers import assert_close, normal

import mlir_ad as ad
import mlir_ad.numpy as jnp


@ad.jit
def hidden(x):
    return ad.named(jnp.sin(x), "hidden")


def network(x):
    h = hidden(x)
    ad.named({"unused": 2 * h}, "side")
    return jnp.sum(h * h) * ad.named(3.0, "constant")


def test_named_values_are_reported_and_seeded(run):
    @run
    def sweeps(x):
        _, values, pullback = ad.named_vjp(network, x)
        return values["hidden"], pullback(1.0), pullback(None, {"side": {"unused": x}})

    x = normal(3)
    h, zero = np.sin(x), {"unused": np.zeros(3)}
    assert_close(network(x), 3 * h @ h)
    assert_close(
        sweeps(x),
        (
            h,
            ((6 * h * np.cos(x),), {"hidden": 6 * h, "side": zero, "constant": h @ h}),
            ((2 * x * np.cos(x),), {"hidden": 2 * x, "side": {"unused": x}, "constant": 0.0}),
        ),
    )


def test_bad_names():
    with pytest.raises(KeyError, match="no value is named 'hiden'"):
        ad.named_vjp(network, 1.0)[2](1.0, {"hiden": 1.0})
    with pytest.raises(ValueError, match="given twice"):
        ad.named_vjp(lambda x: hidden(hidden(x)), 1.0)
    with pytest.raises(ValueError, match="inside vmap"):
        ad.named_vjp(ad.vmap(hidden), np.ones(2))


step = ad.jit(lambda x: {"next": x[::-1] + 1, "total": x.sum()})


@pytest.mark.parametrize("make", [np.empty_like, lambda x: np.empty(2 * x.size)[::2], lambda x: x])
def test_results_go_to_out(make):
    x = np.arange(100.0)
    out = {"next": make(x), "total": np.empty(())}
    assert step(x, out=out) is out
    assert_close(out, {"next": 100 - np.arange(100.0), "total": 4950})


def test_steady_loop_allocates_no_array():
    gradient, x = ad.jit(ad.grad(lambda x: jnp.sum(x**3))), np.ones(100)
    out = gradient(x, out=np.empty(100))
    tracemalloc.start()
    gradient(x, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes
    assert out.tolist() == [3] * 100


def test_pullback_with_out():
    x, out = normal(3), (np.empty(3),)
    ad.jit(ad.vjp(jnp.sin, x)[1])(np.ones(3), out=out)
    assert_close(out, (np.cos(x),))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.empty(4), r"float64\[4\] for a result float64\[3\]"),
        (np.empty(3, np.float32), "float32"),
        (np.broadcast_to(np.empty(3), 3), "read-only"),
        (1.0, "NumPy arrays"),
    ],
)
def test_bad_out(array, message):
    with pytest.raises((TypeError, ValueError), match=message):
        step(np.ones(3), out={"next": array, "total": np.empty(())})


def test_functions_own_out_is_left_to_it():
    assert ad.jit(lambda x, out: x + out)(1.0, out=2.0) == 3
