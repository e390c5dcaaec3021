"""No route leads an active value out of a derivative, unless it passes `stop_gradient`."""

import array
import cmath
import math
import statistics
import struct

import numpy as np
import pytest
import scipy.integrate
import scipy.special

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import lax


def store(x):
    buffer = np.zeros(1)
    buffer[0] = x
    return buffer[0]


def add_to_the_callers_array(x):
    def add(total):
        total += x

    total = np.zeros(1)
    add(total)
    return total[0]


def add_to_a_view(x):
    whole = np.zeros(2)
    part = whole[:1]
    part += x
    return whole[0]


def write_to_out(x):
    total = np.zeros(1)
    np.add(total, x, out=total)
    return total[0]


ROUTES = [
    float,
    lambda x: complex(x).real,
    lambda x: x.item(),
    lambda x: x[None].tolist()[0],
    lambda x: sum(map(math.tanh, [x])),
    lambda x: cmath.exp(x).real,
    lambda x: statistics.fmean([x]),
    lambda x: array.array("d", [x])[0],
    lambda x: np.float32(x),
    lambda x: np.asarray(x),
    lambda x: np.array([x, x])[0],
    lambda x: np.fromiter([x], float)[0],
    lambda x: np.from_dlpack(x),
    lambda x: np.add.reduce(x[None]),
    lambda x: np.fft.fft(x[None])[0].real,
    lambda x: scipy.special.j0(x),
    lambda x: scipy.integrate.quad(lambda t: x * t, 0, 1)[0],
    lambda x: scipy.integrate.solve_ivp(lambda t, y: x, (0, 1), [0.0]).y[0, -1],
    lambda x: ad.pure_callback(lambda: x, np.float64(0)),
    store,
    add_to_the_callers_array,
    add_to_a_view,
    write_to_out,
]


@pytest.mark.parametrize("route", ROUTES)
def test_route_is_refused_unless_the_derivative_is_stopped(route):
    def f(x):
        return x + route(x)

    for derivative in (ad.grad(f), lambda x: ad.jvp(f, (x,), (1.0,)), ad.hessian(f)):
        with pytest.raises((TypeError, ValueError)) as caught:
            derivative(2.0)
        # NumPy puts an error of its own in front when it fails to store an element.
        assert "stop_gradient" in str(caught.value.__cause__ or caught.value)
    if route is not add_to_the_callers_array:
        assert ad.grad(lambda x: x + route(lax.stop_gradient(x)))(2.0) == 1


def test_value_has_no_buffer():
    for route in (memoryview, lambda x: struct.pack("d", x)):
        with pytest.raises((TypeError, struct.error)):
            ad.grad(route)(2.0)


def test_callback_has_no_derivative_without_a_rule(run):
    with pytest.raises(ad.errors.CompileError):
        run(ad.grad(lambda x: x + ad.pure_callback(np.sin, x, x)))(2.0)


def test_rule_does_not_hide_what_its_function_closes_over(run):
    def f(x):
        scaled = ad.custom_jvp(lambda y: x * y)
        scaled.defjvps(lambda dy, *_: x * dy)
        return scaled(x)

    with pytest.raises((TypeError, ad.errors.CompileError)):
        run(ad.grad(f))(2.0)


def test_rounding_to_python_integers_loses_nothing():
    assert ad.grad(lambda x: x * (int(x) + math.floor(x) + math.ceil(x)))(2.5) == 7


def test_lone_numpy_array_is_rebound(run):
    def f(x):
        total = np.ones(2)
        total *= x
        return jnp.sum(total)

    assert run(ad.grad(f))(3.0) == 2
