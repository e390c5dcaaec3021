"""The operators and methods of concrete arrays. NumPy does the work where its result is ours."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from mlir_ad._core.array import Array, Tracer, WeakArray, to_operand, type_of, wrap
from mlir_ad._core.dispatch import ambient_trace
from mlir_ad._core.dtypes import PYTHON_SCALAR_TYPES
from mlir_ad._ir.sizes import DynamicSize
from mlir_ad._ir.types import ELEMENT_TYPES, is_inexact
from mlir_ad._numpy.elementwise import overflows_half
from mlir_ad._numpy.indexing import get_item
from mlir_ad._primitives import integers
from mlir_ad._primitives.arguments import promote_args, promote_compared, promote_inexact

Method = Callable[..., Any]

#: NumPy's running sums are accurate up to this length, and save compiling a kernel.
_LONGEST_RUNNING_SUM = 128
#: The same for a product by BLAS, which keeps many partial sums.
_LONGEST_BLAS_SUM = 4096
_COMPARISONS = ("__eq__", "__ne__", "__lt__", "__le__", "__gt__", "__ge__")
_PRODUCTS = ("__matmul__", "__rmatmul__", "dot")


def _run_now(function: Method, *args: Any, **kwargs: Any) -> Any:
    """Under `jit` too, the result is concrete."""
    token = ambient_trace.set(None)
    try:
        return function(*args, **kwargs)
    finally:
        ambient_trace.reset(token)


def _holds_tracer(key: Any) -> bool:
    if isinstance(key, tuple | list):
        return any(map(_holds_tracer, key))
    if isinstance(key, slice):
        return _holds_tracer((key.start, key.stop, key.step))
    return isinstance(key, Tracer | DynamicSize)


def _is_plain(x: Any) -> bool:
    kind = type(x)
    if kind in (Array, WeakArray, np.ndarray) or isinstance(x, np.generic):
        return x.dtype in ELEMENT_TYPES
    return kind in PYTHON_SCALAR_TYPES


def _differs_in_numpy(name: str, a: Any, b: Any) -> bool:
    """Whether NumPy's operator would give another result than ours, even after promotion."""
    if name in _PRODUCTS:
        first = b if name == "__rmatmul__" else a
        is_long = first.ndim and first.shape[-1] > _LONGEST_BLAS_SUM
        return is_long and (is_inexact(a.dtype) or is_inexact(b.dtype))
    if ("mul" in name or "truediv" in name) and overflows_half(b, a):
        return True
    if name in _COMPARISONS or "truediv" in name:
        return False
    if "divmod" in name or "pow" in name:
        return True
    if a.dtype.kind == b.dtype.kind == "b":
        return any(part in name for part in ("floordiv", "mod", "shift"))
    return integers.may_not_fit(a, b.dtype) or integers.may_not_fit(b, a.dtype)


def operator(name: str, in_numpy: Method, traced: Method, defers: Callable[[Any], bool]) -> Method:
    """`traced` is the operator of a traced array, and `defers` tells whom it leaves the work to."""
    promote: Any = promote_inexact if "truediv" in name else promote_args
    promote = promote_compared if name in _COMPARISONS else promote
    has_shortcut = name not in _PRODUCTS

    def method(self: Any, other: Any) -> Any:
        kind, dtype = type(other), self.dtype
        if has_shortcut and type(self) is Array and dtype.kind == "f":
            if kind is Array or kind is np.ndarray or kind is dtype.type:
                if other.dtype == dtype:
                    return in_numpy(self, other)
            elif (kind is float or kind is int) and dtype.itemsize > 2:
                return in_numpy(self, other)
        if defers(other):
            return NotImplemented
        if _holds_tracer(other):
            return traced(self, other)
        if isinstance(other, list | tuple):
            other = np.asarray(other)
        if not _is_plain(self) or not _is_plain(other):
            return in_numpy(self.view(Array), other)
        if _differs_in_numpy(name, self, to_operand(other)):
            return _run_now(traced, self, other)
        a, b = _run_now(promote, self, other)
        result = np.asarray(in_numpy(np.asarray(a), np.asarray(b)))
        if result.dtype.kind != "b" and a.dtype.kind == "V":
            result = result.astype(a.dtype)
        return wrap(result, type_of(a).weak and type_of(b).weak)

    return method


def in_numpy_unless_traced(name: str, function: Method) -> Method:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        is_traced = _holds_tracer([*args, *kwargs.values()])
        return (function if is_traced else getattr(np.ndarray, name))(self, *args, **kwargs)

    return method


def _suits_numpy(name: str, x: Any, options: dict[str, Any]) -> bool:
    dtype = options.get("dtype")
    if x.dtype not in ELEMENT_TYPES or not (dtype is None or np.dtype(dtype) in ELEMENT_TYPES):
        return True
    if dtype is not None and is_inexact(np.dtype(dtype)):
        return False
    if not is_inexact(x.dtype):
        # NumPy's functions pass `out` to these methods, and their callers expect NumPy's dtypes.
        return "out" in options or name not in ("mean", "var", "std", "cumsum", "cumprod")
    if name == "round":
        return x.dtype.kind == "c"
    return type(x) is Array and x.dtype.itemsize > 2 and x.size <= _LONGEST_RUNNING_SUM


def in_our_kernels(name: str, function: Method) -> Method:
    """A method with the accuracy of `function`, and the keywords of NumPy's."""
    in_numpy = getattr(np.ndarray, name)
    parameters = [*dict.fromkeys([*inspect.signature(function).parameters, "out"])][1:]

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if (args or kwargs) and _holds_tracer([*args, *kwargs.values()]):
            return function(self, *args, **kwargs)
        options = dict(zip(parameters, args, strict=False), **kwargs)
        # The `mean` of `var` and `std` is one that only NumPy has.
        is_foreign = len(options) < len(args) + len(kwargs) or not options.keys() <= {*parameters}
        if is_foreign or _suits_numpy(name, self, options):
            return in_numpy(self, *args, **kwargs)
        out = options.pop("out", None)
        if options.get("where") is True:
            del options["where"]
        if out is None:
            return _run_now(function, self, **options)
        if "dtype" in parameters and options.get("dtype") is None and out.dtype in ELEMENT_TYPES:
            options["dtype"] = np.result_type(self.dtype, out.dtype)
        result = _run_now(function, self, **options)
        if out.shape != result.shape:
            raise ValueError(f"out has shape {out.shape}, but {name} gives {result.shape}")
        np.copyto(out, result, "unsafe")
        return out

    return method


def _element_class(base: type) -> type:
    doc = "A NumPy scalar whose arithmetic promotes as that of the array it came from."
    # A plain NumPy scalar on the left gives way to this priority, and an array does not.
    members = {"__slots__": (), "__array_priority__": -1000.0, "__doc__": doc}
    members["__repr__"] = lambda self: repr(base(self))
    return type(base.__name__, (base,), members)


#: Those of float64 and complex128 promote alike in NumPy. bool and bfloat16 take no subclass.
ELEMENT_CLASSES = {
    dtype.type: _element_class(dtype.type)
    for dtype in ELEMENT_TYPES
    if dtype.name not in ("bool", "bfloat16", "float64", "complex128")
}


def element_operator(name: str, base: type) -> Method:
    of_scalars, of_arrays = getattr(base, name), getattr(Array, name)
    own_class = ELEMENT_CLASSES[base]
    keeps_dtype = name.strip("_").removeprefix("r") in ("add", "sub", "mul")

    def method(self: Any, other: Any) -> Any:
        kind = type(other)
        if keeps_dtype and (
            kind is own_class or kind is base or (kind is int and 0 <= other < 128)
        ):
            return own_class(of_scalars(self, other))
        if not _is_plain(other):
            return of_scalars(self, other)
        result = of_arrays(wrap(np.asarray(self)), other)
        is_scalar = type(result) is Array and not isinstance(other, np.ndarray)
        return result[()] if is_scalar else result

    return method


def get_concrete_item(self: Any, key: Any) -> Any:
    if type(key) is not int and _holds_tracer(key):
        return get_item(self, key)
    item = np.ndarray.__getitem__(self, key)
    if type(self) is WeakArray and isinstance(item, np.generic):
        return wrap(np.asarray(item), weak=True)
    element_class = ELEMENT_CLASSES.get(type(item))
    return item if element_class is None else element_class(item)
