"""Small functions that programs written for JAX expect."""

from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from mlir_ad import _native, config, tree
from mlir_ad._core import kernels, tapes
from mlir_ad._transforms.jit import Jitted
from mlir_ad.numpy import array


def block_until_ready(x: Any) -> Any:
    """Returns `x`: every call has finished by the time that it returns."""
    return x


def device_put(x: Any) -> Any:
    """Copies each leaf into a new `Array`."""
    return tree.map(array, x)


def device_get(x: Any) -> Any:
    """Each array of a tree as a plain NumPy array."""
    return tree.map(lambda leaf: np.asarray(leaf) if isinstance(leaf, np.ndarray) else leaf, x)


def disable_jit(disable: bool = True) -> AbstractContextManager[None]:
    """A `with` block in which `jit` functions and `lax` loops run as plain Python."""
    return config.override(disable_jit=disable)


def debug_nans(enable: bool = True) -> AbstractContextManager[None]:
    """A `with` block in which the first NaN raises `FloatingPointError`, with its line."""
    return config.override(debug_nans=enable)


def clear_caches() -> None:
    """Frees every trace, all machine code and the idle arrays in memory. The cache on disk stays."""
    for function in [*Jitted._instances]:
        function.clear_cache()
    kernels.clear()
    tapes.taped_program.cache_clear()
    _native.free_idle_memory()
