"""Compiled code beside threads, signals, `fork` and the edges of memory."""

import ctypes
import gc
import mmap
import multiprocessing
import os
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import mlir_ad as ad
import mlir_ad.numpy as xp
from mlir_ad import lax

X = np.linspace(-1, 1, 400_000)


def loss(x, scale=1.0):
    return xp.sum(xp.sin(x * scale))


def resident_megabytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 2**20


def test_eight_threads_compile_and_call():
    shared = ad.jit(ad.grad(loss))

    def work(scale):
        own = ad.jit(ad.grad(lambda x: loss(x, scale)))
        for _ in range(5):
            np.testing.assert_allclose(shared(X), np.cos(X), rtol=1e-14)
            np.testing.assert_allclose(own(X), scale * np.cos(scale * X), atol=1e-14)
        return scale

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(2, 10))) == list(range(2, 10))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_fork_after_a_threaded_call():
    gradient = ad.jit(ad.grad(loss))
    want = gradient(X)

    def child():
        np.testing.assert_array_equal(gradient(X), want)
        np.testing.assert_allclose(ad.jit(xp.cos)(X), want)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(120)
    assert process.exitcode == 0


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize("kind", ["for", "while"])
def test_interrupt_stops_a_long_loop(kind, size):
    @ad.jit
    def iterate(x, steps):
        if kind == "for":
            return lax.fori_loop(0, steps, lambda _, x: xp.cos(x), x)
        return lax.while_loop(lambda s: s[0] < steps, lambda s: (s[0] + 1, xp.cos(s[1])), (0, x))[1]

    assert iterate(np.zeros(size), 1)[0] == 1
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        iterate(np.zeros(size), 2**60)
    assert iterate(np.zeros(size), 1)[0] == 1


@pytest.mark.parametrize("dynamic_axes", [None, 0])
@pytest.mark.parametrize(
    "kernel",
    [
        lambda x: xp.sum(xp.sin(x[:, None] * x)),
        lambda x: xp.max(xp.sin(x[:, None] * x), axis=1),
        lambda x: xp.sum(xp.sin(x[0] * xp.arange(x.size * x.size))),
    ],
)
def test_interrupt_stops_one_long_kernel(kernel, dynamic_axes):
    """Each would take many hours."""
    x = np.ones(10**7)
    compiled = ad.jit(kernel, dynamic_axes=dynamic_axes).lower(x).compile()
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        compiled(x)


def test_cpu_that_the_host_cannot_run_is_refused():
    """No processor has both AMD's XOP and AVX-512."""
    refusals = 0
    for cpu in ("bdver2", "x86-64-v4"):
        try:
            with ad.config.override(cpu=cpu):
                np.testing.assert_allclose(ad.jit(xp.exp)(np.ones(64)), np.e)
        except ad.errors.CompileError as error:
            refusals += bool(
                re.search(f"cannot run code for '{cpu}': it lacks|not a CPU", str(error))
            )
    assert refusals


def test_clearing_caches_frees_the_pool():
    ad.clear_caches()
    before = resident_megabytes()
    assert ad.jit(lambda n: xp.arange(2.0**24) + n)(1.0)[-1] == 2**24
    assert resident_megabytes() - before > 100
    ad.clear_caches()
    assert resident_megabytes() - before < 40


def test_many_calls_leave_memory_flat():
    gradient, x = ad.jit(ad.value_and_grad(loss), dynamic_axes=0), np.ones(10)
    gradient(x)
    before = resident_megabytes()
    for _ in range(1_000_000):
        gradient(x)
    assert resident_megabytes() - before < 4


def test_dropped_functions_leave_memory_flat():
    def compile_and_drop(scales):
        for scale in scales:
            assert ad.jit(lambda x, scale=scale: x * scale)(np.ones(20))[0] == scale

    compile_and_drop(range(2, 300))
    before = resident_megabytes()
    compile_and_drop(range(300, 1300))
    assert resident_megabytes() - before < 12


def test_more_elements_than_an_int32_counts():
    x = np.zeros((2**16 + 1, 2**15), np.int8)
    x[-1, -1], x[0, 1] = 3, 4
    total, last_row = ad.jit(lambda x: (xp.sum(x, dtype=np.int32), xp.max(x, axis=1)[-1]))(x)
    assert (total, last_row) == (7, 3)


def beside_guard_page(values, at_end):
    """A copy of `values` that ends, or starts, at a page that faults."""
    page = mmap.PAGESIZE
    room = -(-values.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for offset in (0, page + room):
        assert (
            ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + offset), page, 0) == 0
        )
    start = page + (room - values.nbytes if at_end else 0)
    array = memory[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    array[...] = values
    return array


@pytest.mark.parametrize("at_end", [True, False])
@pytest.mark.parametrize("dynamic_axes", [None, 1])
@pytest.mark.parametrize("shape", [(3, 5), (37, 19), (70, 131), (2, 192)])
def test_vectors_stay_inside_their_arguments(shape, dynamic_axes, at_end):
    def kernels(np, x):
        return (
            np.exp(x),
            np.sum(x, 0),
            np.max(x, 1),
            x.T + 1,
            x.T @ x,
            x @ x.T,
            np.pad(x, 1),
            x[::-1, ::-1] * 2,
            np.exp(x[-1, 2::3]) + np.sum(x[0, ::4]),
        )

    x = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
    results = ad.jit(lambda x: kernels(xp, x), dynamic_axes=dynamic_axes)(
        beside_guard_page(x, at_end)
    )
    for got, want in zip(results, kernels(np, x), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-4)
