"""Small functions that programs written for JAX expect."""

import contextlib
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from mlir_ad import _native
from mlir_ad._core import containers as tree, kernels, options
from mlir_ad._derived import sparse_jacobians
from mlir_ad._eager import singularities, tapes
from mlir_ad._numpy.creation import array
from mlir_ad._transforms.jit import Jitted


def block_until_ready(x: Any) -> Any:
    """Returns `x`: every call has finished by the time that it returns."""
    return x


def default_backend() -> str:
    """Always "cpu"."""
    return "cpu"


@contextlib.contextmanager
def default_matmul_precision(precision: Any) -> Iterator[None]:
    """A `with` block without effect: products always have the full precision of their dtype."""
    yield


@contextlib.contextmanager
def named_scope(name: str) -> Iterator[None]:
    """A `with` block or decorator without effect: profiles name lines of source instead."""
    yield


def device_put(x: Any, device: Any = None) -> Any:
    """Copies each leaf into a new `Array`."""
    return tree.map(array, x)


def device_get(x: Any) -> Any:
    """Each array of a tree as a plain NumPy array."""
    return tree.map(lambda leaf: np.asarray(leaf) if isinstance(leaf, np.ndarray) else leaf, x)


def disable_jit(disable: bool = True) -> AbstractContextManager[None]:
    """A `with` block in which `jit` functions and `lax` loops run as plain Python."""
    return options.overridden(disable_jit=disable)


def debug_nans(enable: bool = True) -> AbstractContextManager[None]:
    """A `with` block in which the first NaN raises `FloatingPointError`, with its line."""
    return options.overridden(debug_nans=enable)


def clear_caches() -> None:
    """Frees all traces, sparsity patterns, machine code and idle arrays. The disk cache stays."""
    for function in [*Jitted._instances]:
        function.clear_cache()
    sparse_jacobians.clear_plans()
    kernels.clear()
    singularities.clear_hazards()
    tapes.taped_program.cache_clear()
    _native.free_idle_memory()
