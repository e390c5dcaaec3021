"""Lets NumPy's own functions take traced values."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from mlir_ad._core.array import Tracer
from mlir_ad._ir import array_functions

#: What makes a function of ours do what NumPy's of that name does.
_NUMPY_DEFAULTS = {name: {"symmetrize_input": False} for name in ("cholesky", "eigh", "eigvalsh")}


def _references(inputs: tuple[Any, ...]) -> int:
    return sys.getrefcount(inputs[0])


class _ReferenceCounter:
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> int:
        return _references(inputs)


@functools.cache
def _references_of_lone_array() -> int:
    """What `_references` gives during `array += x`, if no other name or view reaches the array.

    It is 0 if this Python gives no more for `out=array`, after which the array is still in reach.
    """
    counter: Any = _ReferenceCounter()
    array: Any = np.zeros(1)
    with_out = np.add(array, counter, out=array)
    array += counter
    return array if array < with_out else 0


def _is_rebinding(inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether this is `array += traced`, and nothing could tell that the array is not written."""
    return (
        kwargs.keys() <= {"out", "axes"}
        and kwargs.get("out", [None])[0] is inputs[0]
        and isinstance(inputs[0], np.ndarray)
        and inputs[0].base is None
        and _references(inputs) <= _references_of_lone_array()
    )


def _find(tracer: Tracer, module: Any, name: str) -> Callable[..., Any]:
    if name not in getattr(module, "__all__", ()):
        tracer._refuse_array(f"pass it to NumPy's {name}", "`mlir_ad.numpy` has no such function.")
    return getattr(module, name)


def array_ufunc(xp: ModuleType) -> Callable[..., Any]:
    def method(self: Tracer, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        name = ufunc.__name__
        if method != "__call__" or (kwargs and not _is_rebinding(inputs, kwargs)):
            self._refuse_array(
                f"pass it to NumPy's {name} other than in a plain call, without keywords",
                "A NumPy array cannot hold it, so for `y += x` write `y = y + x`.",
            )
        return (array_functions.special.get(name) or _find(self, xp, name))(*inputs)

    return method


def array_function(xp: ModuleType) -> Callable[..., Any]:
    def method(self: Tracer, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        module, name = (
            {"numpy": xp, "numpy.linalg": xp.linalg}.get(function.__module__),
            function.__name__,
        )
        if name in ("cumsum", "cumprod") and args and self.dtype.kind in "iu":
            # NumPy's widen integers, and JAX's do not.
            args = (xp.astype(args[0], f"{self.dtype.kind}8"), *args[1:])
        return _find(self, module, name)(*args, **_NUMPY_DEFAULTS.get(name, {}), **kwargs)

    return method
