import math

import numpy as np
import pytest
from helpers import assert_close, normal

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad._core import kernels


def newton_root(a):
    x = a
    while abs(x * x - a) > 1e-14:
        x = (x + a / x) / 2
    return x if x > 0 else -x


def test_python_control_flow_in_every_mode():
    assert_close(ad.grad(newton_root)(4.0), 0.25)
    assert_close(ad.jvp(newton_root, (4.0,), (1.0,)), (2.0, 0.25))
    assert_close(ad.grad(ad.grad(newton_root))(4.0), -1 / 32)
    assert_close(ad.hessian(newton_root)(4.0), -1 / 32)


def test_print_sees_values(capsys):
    ad.grad(ad.grad(lambda x: (print(x, f"{x * x:.2f}", int(x)), x)[1]))(1.5)
    assert capsys.readouterr().out == "1.5 2.25 1\n"


def test_masks_with_values():
    assert ad.grad(lambda x: jnp.sum(x[x > 0] ** 2))(np.array([-1.0, 3.0])).tolist() == [0, 6]


def test_other_sizes_indices_and_scalars_compile_nothing(monkeypatch):
    def gradient(n):
        return ad.grad(lambda x: jnp.sum(jnp.sin(x[n // 2 :] * float(n))) + x[n - 2])(np.zeros(n))

    gradient(6)
    monkeypatch.setattr(kernels, "compile_function", None)
    assert gradient(9).tolist() == [0, 0, 0, 0, 9, 9, 9, 10, 9]


class Recorder(ad.debug.Hooks):
    def __init__(self):
        self.events = []

    def execute(self, node):
        self.events.append(node.name)
        return super().execute(node)

    def add(self, a, b):
        self.events.append("fan-in")
        return super().add(a, b)


def test_hooks_see_only_active_nodes():
    @ad.jit
    def block(x):
        return jnp.exp(jnp.cos(x))

    with ad.debug.hooks(recorder := Recorder()):
        gradient = ad.grad(lambda x, c: block(x) * jnp.tanh(c) + x)(1.0, 2.0)
    assert recorder.events == ["block", "multiply", "add", "fan-in"]
    assert_close(gradient, 1 - math.exp(math.cos(1)) * math.sin(1) * math.tanh(2))


def test_hooks_replace_execution_and_linearization():
    class StraightThrough(ad.debug.Hooks):
        def execute(self, node):
            return [np.ceil(*node.inputs)] if node.name == "floor" else super().execute(node)

        def linearize(self, node):
            if node.name == "floor":
                return ad.debug.Linearization(jvp=list, vjp=list)
            return super().linearize(node)

    def f(x):
        return 3 * jnp.floor(x)

    with ad.debug.hooks(StraightThrough()):
        assert ad.value_and_grad(f)(1.5) == ad.jvp(f, (1.5,), (1.0,)) == (6, 3)
    assert ad.value_and_grad(f)(1.5) == (3, 0)


def test_a_hook_with_the_wrong_shape_is_blamed():
    class Wrong(ad.debug.Hooks):
        def linearize(self, node):
            return ad.debug.Linearization(list, lambda _: [np.ones(7)])

    with ad.debug.hooks(Wrong()), pytest.raises(TypeError, match="linearization of sum"):
        ad.grad(jnp.sum)(normal(3))
