import importlib.util
import os
import pickle
import runpy
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_close, normal

import mlir_ad as ad
import mlir_ad.numpy as jnp

HERE = Path(__file__).parent


def round_trip(x):
    return pickle.loads(pickle.dumps(x))


def test_stored_ir_serves_without_the_python_function():
    unpicklable, weights = threading.Lock(), normal(30)

    def loss(p, n):
        with unpicklable:
            return jnp.sum(jnp.sort(jnp.outer(p["x"], weights).ravel()) ** n)

    f, x = ad.jit(ad.grad(loss), static_argnames="n"), normal(3)
    with pytest.raises(TypeError, match="cannot pickle"):
        pickle.dumps(f)
    f({"x": x}, n=2)
    restored = round_trip(round_trip(f))
    assert_close(restored({"x": 2 * x}, n=2), {"x": 4 * x * (weights @ weights)})
    with pytest.raises(TypeError, match="without its Python function"):
        restored({"x": x}, n=3)


def test_restored_function_is_traced_again_when_needed():
    f = ad.jit(lambda x: jnp.sum(x**3))
    f(np.ones(2))
    restored = round_trip(f)
    assert restored(np.ones(5)) == 5
    assert ad.grad(restored)(np.ones(2)).tolist() == [3, 3]


def test_another_process_with_dynamic_axes():
    lock = threading.Lock()
    f = ad.jit(lambda x: (lock.locked(), 2 * x[1:])[1], dynamic_axes=0)
    f(np.ones(2))
    script = "import pickle, sys, numpy; print(pickle.load(sys.stdin.buffer)(numpy.arange(4.0)))"
    printed = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(f))
    assert printed == b"[2. 4. 6.]\n"


def test_loaded_functions():
    square = ad.parse(
        "func.func @f(%x: f64) -> f64 { %y = arith.mulf %x, %x : f64\n return %y : f64 }"
    ).f
    gradient = ad.jit(ad.grad(square))
    gradient(1.0)
    assert (round_trip(square)(3.0), round_trip(gradient)(4.0)) == (9, 8)


def test_sample_of_format_1():
    """It is the value and gradient of `sum(sin(x) * arange(20))`, for any number of rows."""
    f, x = pickle.loads((HERE / "samples" / "format-1.pickle").read_bytes()), normal(3, 20)
    assert_close(f(x), (np.sum(np.sin(x) * np.arange(20)), np.cos(x) * np.arange(20)))


def test_options_that_decide_values_travel():
    with ad.config.override(ties="first"):
        f = ad.jit(ad.grad(lambda x: jnp.maximum(x, 1.0)))
        assert f(1.0) == 1
        stored = pickle.dumps(f)
    restored = round_trip(pickle.loads(stored))
    assert (restored(1.0), restored(np.float32(1)), f(1.0)) == (1, 1, 0.5)


def test_code_from_another_python_is_refused_and_its_ir_runs(monkeypatch):
    f = ad.jit(lambda x: 2 * x)
    f(1.0)
    with monkeypatch.context() as patch:
        patch.setattr(importlib.util, "MAGIC_NUMBER", b"else")
        stored, by_name = pickle.dumps(f), pickle.dumps(ad.jit(jnp.sin))
    restored = round_trip(pickle.loads(stored))
    assert restored(3.0) == 6
    with pytest.raises(TypeError, match="another version of Python"):
        restored(np.ones(2))
    assert pickle.loads(by_name)(0.0) == 0


def test_sample_of_format_1_with_code():
    """Python 3.11 wrote it: the gradient of `det(a) * sum(sin(a))`, called on a 4x4 matrix."""
    f = pickle.loads((HERE / "samples" / "format-1-with-code.pickle").read_bytes())

    def gradient(a):
        return np.linalg.det(a) * (np.linalg.inv(a).T * np.sin(a).sum() + np.cos(a))

    stored, new = normal(4, 4), normal(5, 5)
    assert_close(f(stored), gradient(stored))
    if sys.version_info[:2] == (3, 11):
        assert_close(f(new), gradient(new))
    else:
        with pytest.raises(TypeError, match="another version of Python"):
            f(new)


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="it holds only code, of Python 3.11")
def test_sample_of_format_1_finds_what_has_moved():
    """It is the Hessian of `sum(x) ** 2`, written with `convolve` and `scan`."""
    f = pickle.loads((HERE / "samples" / "format-1-moved-modules.pickle").read_bytes())
    assert_close(f(normal(3)), np.full((3, 3), 2.0))


def test_later_format_is_refused():
    rebuild, (version, state) = ad.jit(jnp.sin).__reduce__()
    with pytest.raises(pickle.UnpicklingError, match="later release"):
        rebuild(version + 1, state)


def test_dask_matches_one_process_though_a_worker_dies():
    distributed = pytest.importorskip("distributed")
    example = runpy.run_path(str(HERE.parents[1] / "examples" / "dask_training.py"))
    gradient, shards = example["compile_gradient"](), [*map(example["make_shard"], range(4))]
    wanted = list(example["train"](lambda p: [gradient(p, shard) for shard in shards], 6))
    got = []
    with example["local_cluster"]() as cluster, distributed.Client(cluster) as client:
        for step in example["train"](example["evaluate_on"](client), 6):
            got.append(step)
            if len(got) == 3:
                os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
    assert_close(got, wanted)
    assert got[-1][0] < got[0][0]
