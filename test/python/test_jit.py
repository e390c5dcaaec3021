import functools
import gc
import re
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import assert_close, line, normal

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import lax


def counting(function):
    @functools.wraps(function)
    def counted(*args, **kwargs):
        counted.traces += 1
        return function(*args, **kwargs)

    counted.traces = 0
    return counted


def test_traces_once_for_each_type():
    f = counting(lambda x, s: x * s)
    g = ad.jit(f)
    assert_close([g(np.ones(2), s) for s in (2.0, 3.0)], [np.full(2, 2.0), np.full(2, 3.0)])
    assert f.traces == 1
    assert g(np.ones(3), 2.0).shape == (3,)
    assert g(np.ones(2, np.float32), 2.0).dtype == np.float32
    assert g(np.ones(2, np.float32), np.float64(2)).dtype == np.float64
    assert f.traces == 4


def test_static_arguments_by_position_and_name():
    f = counting(lambda x, n, *, mode="up": x * n if mode == "up" else x / n)
    g = ad.jit(f, static_argnums=1, static_argnames="mode")
    assert [g(6.0, 2), g(6.0, n=3), g(6.0, 2, mode="down"), g(1.0, 2)] == [12, 18, 3, 2]
    assert f.traces == 3


def test_equal_static_values_of_other_types_are_traced_anew():
    g = ad.jit(lambda n: jnp.asarray(n), static_argnums=0)
    assert [g(n).dtype.kind for n in (1, 1.0, True)] == ["i", "f", "b"]


def test_keywords_and_dicts_in_any_order():
    g = ad.jit(lambda *, a, b: {"z": a - b["x"], "y": b["y"]})
    assert g(a=5.0, b={"x": 1.0, "y": 2.0}) == g(b={"y": 2.0, "x": 1.0}, a=5.0) == {"z": 4, "y": 2}


def test_method_and_decorator_with_options():
    class Scaler:
        factor = 3

        @ad.jit(static_argnums=0)
        def apply(self, x):
            return self.factor * x

    assert Scaler().apply(2.0) == 6


def test_results_share_no_memory():
    x = normal(4)
    results = [*ad.jit(lambda x: (x, x, x.reshape(2, 2)))(x), x]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(results) for b in results[:i])


def test_large_constants_are_hidden_arguments_and_copied():
    weights = normal(1000)
    wanted = weights.sum()
    f = ad.jit(lambda x: jnp.sum(weights * x))
    assert len(f.lower(1.0).as_text()) < 4000
    weights[:] = 0
    assert_close(f(1.0), wanted)


def test_closure_over_a_traced_value(run):
    def outer(x):
        return ad.jit(lambda y: x * y)(2.0) + ad.jit(lambda: x * x)()

    assert [run(ad.grad(outer))(x) for x in (3.0, 4.0)] == [8, 10]


def test_dynamic_axes_compile_once():
    def loss(w, x, y):
        hidden = jnp.tanh(x @ w)
        smooth = jnp.sum(jnp.diff(hidden, axis=0) ** 2) + jnp.cumsum(y)[-1] * hidden[0, 0]
        return jnp.mean((hidden.reshape(-1)[::2] - y[::-1]) ** 2) + smooth / x.shape[0]

    f = counting(ad.value_and_grad(loss))
    g = ad.jit(f, dynamic_axes=(None, 0, 0))
    for n in (5, 1, 33):
        args = normal(3, 2), normal(n, 3), normal(n)
        assert_close(g(*args), ad.value_and_grad(loss)(*args))
    assert f.traces == 1
    with pytest.raises(ValueError, match="one size"):
        g(normal(3, 2), normal(4, 3), normal(5))


def test_independent_dynamic_axes_with_scan_and_vmap():
    def f(x, y):
        return lax.scan(
            lambda c, row: (c + row, c.sum()), jnp.zeros_like(y), ad.vmap(lambda s: s * y)(x)
        )

    g = ad.jit(f, dynamic_axes={"rows": (0, None), "columns": (None, 0)})
    for rows, columns in [(3, 4), (0, 2), (6, 1)]:
        x, y = normal(rows), normal(columns, seed=1)
        assert_close(g(x, y), (x.sum() * y, (np.cumsum(x) - x) * y.sum()))


def test_dynamic_size_has_no_value_while_tracing():
    with pytest.raises(ad.errors.DynamicSizeError, match="dynamic"):
        ad.jit(lambda x: x if x.shape[0] > 3 else -x, dynamic_axes=0)(np.ones(5))


def test_reading_an_empty_dynamic_axis_is_an_error():
    for read in (lambda x: x[0], lambda x: x[jnp.arange(2)]):
        with pytest.raises((IndexError, ValueError)):
            ad.jit(read, dynamic_axes=0)(np.ones(0))


def test_stages_have_python_locations():
    where = line(1)
    lowered = ad.jit(ad.grad(lambda x: jnp.sum(jnp.sin(x)))).lower(ad.ShapeDtypeStruct((64,), "f4"))
    marks = "ad.vjp", "math.cos", "math.cos", "math.cos", "vector<", "llvm.func", "define ", "ret"
    for stage, mark in zip(lowered.stages, marks, strict=True):
        assert mark in lowered.as_text(stage), stage
    for stage in lowered.stages[:6]:
        assert re.search(where, lowered.as_text(stage)), stage
    assert lowered.as_graphviz().startswith("digraph")
    x = normal(64).astype("f4")
    assert_close(lowered.compile()(x), np.cos(x), 1e-6)


def test_profile_counts_calls():
    f = ad.jit(lambda a: a @ a, profile=True)
    for _ in range(3):
        f(normal(40, 40))
    slowest = f.profile()[0]
    assert slowest.calls == 3
    assert "test_jit.py" in slowest.location


def test_debug_print_runs_once_for_each_step(capsys):
    def step(x, _):
        ad.debug.print('"%a0" @f \\ {:.1f} {name}', x, name="é")
        return 2 * x, None

    assert ad.jit(ad.grad(lambda x: lax.scan(step, x, length=2)[0]))(1.0) == 4
    assert capsys.readouterr().out == '"%a0" @f \\ 1.0 é\n"%a0" @f \\ 2.0 é\n'


def test_debug_print_under_vmap(capsys):
    ad.vmap(lambda x: ad.debug.print("{}", x))(np.arange(3))
    assert capsys.readouterr().out.split() == ["0", "1", "2"]


def test_exception_in_a_callback_reaches_the_caller():
    def check(x):
        if x < 0:
            raise KeyError("negative")

    f = ad.jit(lambda x: (ad.debug.callback(check, x), x)[1])
    with pytest.raises(KeyError, match="negative"):
        f(-1.0)
    assert f(1.0) == 1


def test_a_long_loop_lets_other_threads_run_and_can_be_interrupted():
    """The interrupt comes from a thread, which needs the GIL."""
    interrupt = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])

    @ad.jit
    def spin(x):
        ad.debug.callback(interrupt.start)
        return lax.while_loop(lambda x: x < 2, jnp.cos, x)

    with pytest.raises(KeyboardInterrupt):
        spin(0.5)


def test_many_threads_trace_and_call():
    f = ad.jit(ad.grad(lambda x: jnp.sum(jnp.sin(x) ** 2)))
    inputs = [normal(1 + n % 5, 300, seed=n) for n in range(40)]
    with ThreadPoolExecutor(8) as pool:
        assert_close(list(pool.map(f, inputs)), [np.sin(2 * x) for x in inputs])


def test_function_is_freed():
    f = ad.jit(lambda x: x + 1)
    f(1.0)
    reference = weakref.ref(f)
    del f
    gc.collect()
    assert reference() is None


def test_clear_caches_and_disable_jit():
    f = counting(lambda x: lax.fori_loop(0, 2, lambda i, x: x * 2, x))
    g = ad.jit(f)
    g(1.0)
    ad.clear_caches()
    assert (g(1.0), f.traces) == (4, 2)
    with ad.disable_jit():
        assert ad.jit(lambda x: lax.fori_loop(0, 3, lambda i, x: x + [1, 2, 3][i], x))(1.0) == 7


def test_eval_shape():
    shapes = ad.eval_shape(
        lambda a, b: {"y": a @ b}, ad.ShapeDtypeStruct((9, 3), "f4"), np.ones(3, "f4")
    )
    assert shapes == {"y": ad.ShapeDtypeStruct((9,), np.float32)}
