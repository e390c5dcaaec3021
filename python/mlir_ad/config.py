"""Options of differentiation and compilation.

ties: Who gets the derivative at a tie of `max` or `min`: "split" (default), "first" or "last".
strong_zero: Whether an exact zero absorbs an infinite slope in the chain rule. True by default.
debug_nans: Raises `FloatingPointError` with the line of the first NaN.
disable_jit: Runs `jit` functions and `lax` loops as plain Python.
optimize: If false, every op compiles to plain serial loops.
cpu: LLVM's name of the CPU to compile for, such as "x86-64-v3". By default, this machine's.
threads: The threads of a call, by default one for each core. It holds for the whole process.
"""

import contextlib
import operator
from collections.abc import Iterator
from typing import Any

from mlir_ad import _native
from mlir_ad._core import options

__all__ = ["override", "read", "update"]

#: Options of JAX that change no result here.
_WITHOUT_EFFECT = ("default_matmul_precision", "traceback_filtering", "enable_checks")


def read(name: str) -> Any:
    """The value that an option has in this thread."""
    return _native.get_thread_count() if name == "threads" else getattr(options.current(), name)


def update(name: str, value: Any) -> None:
    """Sets an option for all threads. As in JAX, the name may start with `jax_`."""
    name = name.removeprefix("jax_")
    if name == "enable_x64":
        if not value:
            raise ValueError("64-bit types are always on; make arrays of float32 to compute in it")
    elif name in ("platforms", "platform_name"):
        if value and "cpu" not in value.split(","):
            raise ValueError(f"the only one of the platforms is 'cpu', but got {value!r}")
    elif name == "threefry_partitionable":
        if not value:
            raise ValueError("random numbers are always those of threefry_partitionable=True")
    elif name in _WITHOUT_EFFECT:
        pass
    elif name == "threads":
        if not 1 <= operator.index(value) <= 4096:
            raise ValueError(f"threads must be from 1 to 4096, but got {value}")
        _native.set_thread_count(value)
    else:
        options.set_default(name, value)


@contextlib.contextmanager
def override(**values: Any) -> Iterator[None]:
    """Sets options for a `with` block, in this thread only.

    A `jit` function follows the options that hold where its outermost `jit` is called.
    """
    with options.overridden(**values):
        yield
