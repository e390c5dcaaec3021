"""Gives arrays their operators and methods, and lets NumPy's own functions take traced values."""

import array
import math
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from mlir_ad._core import callers
from mlir_ad._core.array import Array, Tracer, WeakArray, type_of, wrap
from mlir_ad._core.dtypes import PYTHON_SCALAR_TYPES
from mlir_ad._ir.sizes import DynamicSize
from mlir_ad._ir.types import ELEMENT_TYPES
from mlir_ad._numpy.arguments import promote_args, promote_inexact
from mlir_ad._numpy.indexing import get_item
from mlir_ad._numpy.updates import At
from mlir_ad.errors import TracerArrayConversionError

_ARITHMETIC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "divmod": "divmod",
    "pow": "power",
    "matmul": "matmul",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "left_shift",
    "rshift": "right_shift",
}
_COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
_UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
_METHODS = """all any argmax argmin argsort astype clip conj conjugate copy cumprod cumsum diagonal
dot max mean min nonzero prod ptp ravel repeat round searchsorted sort squeeze std sum swapaxes take
trace var"""
_NUMBERS = (np.ndarray, np.generic, int, float, complex)
_OPERANDS = (Tracer, DynamicSize, *_NUMBERS, list, tuple, memoryview, array.array)

Method = Callable[..., Any]


def _traced_operator(function: Method, is_reflected: bool) -> Method:
    def method(self: Any, other: Any) -> Any:
        if not (
            isinstance(other, _OPERANDS)
            or hasattr(other, "__array__")
            or hasattr(other, "__dlpack__")
        ):
            return NotImplemented
        return function(other, self) if is_reflected else function(self, other)

    return method


def _is_plain(x: Any) -> bool:
    kind = type(x)
    if kind in (Array, WeakArray, np.ndarray) or isinstance(x, np.generic):
        return x.dtype in ELEMENT_TYPES
    return kind in PYTHON_SCALAR_TYPES


def _concrete_operator(name: str, function: Method, is_reflected: bool) -> Method:
    """NumPy does the work on concrete arrays, after JAX's promotion."""
    in_numpy = getattr(np.ndarray, name)
    traced = _traced_operator(function, is_reflected)
    promote = promote_inexact if "truediv" in name else promote_args

    def method(self: Any, other: Any) -> Any:
        kind = type(other)
        is_alike = (kind is Array or kind is np.ndarray) and other.dtype == self.dtype
        if type(self) is Array and self.dtype.kind == "f" and (is_alike or kind in (int, float)):
            return in_numpy(self, other)
        if isinstance(other, Tracer | DynamicSize):
            return traced(self, other)
        if not _is_plain(self) or not _is_plain(other):
            return in_numpy(self.view(Array), other)
        if "divmod" in name:
            return traced(self, other)
        a, b = promote(self, other)
        result = in_numpy(np.asarray(a), np.asarray(b))
        if result.dtype.kind != "b" and a.dtype.kind == "V":
            result = result.astype(a.dtype)
        return wrap(np.asarray(result), type_of(a).weak and type_of(b).weak)

    return method


def _holds_tracer(key: Any) -> bool:
    if isinstance(key, tuple | list):
        return any(map(_holds_tracer, key))
    if isinstance(key, slice):
        return _holds_tracer((key.start, key.stop, key.step))
    return isinstance(key, Tracer | DynamicSize)


def _get_concrete_item(self: Any, key: Any) -> Any:
    if type(key) is not int and _holds_tracer(key):
        return get_item(self, key)
    item = np.ndarray.__getitem__(self, key)
    is_weak_element = type(self) is WeakArray and isinstance(item, np.generic)
    return wrap(np.asarray(item), weak=True) if is_weak_element else item


def _refuse_assignment(self: Any, key: Any, value: Any) -> None:
    raise TypeError("a traced array cannot be changed in place. Write `x = x.at[i].set(value)`.")


def _length(self: Any) -> int:
    if not self.shape:
        raise TypeError("an array of rank 0 has no length")
    return self.shape[0]


def _iterate(self: Any) -> Iterator[Any]:
    return (self[i] for i in range(len(self)))


def _one_or_many(arguments: tuple[Any, ...]) -> Any:
    return arguments[0] if len(arguments) == 1 else arguments


def _install_numpy_protocols(namespace: ModuleType) -> None:
    def find(module: Any, name: str) -> Method:
        if name not in getattr(module, "__all__", ()):
            raise TracerArrayConversionError(
                f"NumPy's {name} cannot take a traced value, and mlir_ad.numpy has no such function"
            )
        return getattr(module, name)

    def array_ufunc(self: Any, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        # `array += traced` binds the name to a new array, as it does for every other operand.
        if callers.is_running(sys._getframe(1), "BINARY_OP"):
            kwargs = {}
        if method != "__call__" or kwargs:
            raise TracerArrayConversionError(
                f"NumPy's {ufunc.__name__} takes a traced value only in a plain call, without "
                "keywords. Use the functions of `mlir_ad.numpy`."
            )
        from mlir_ad.scipy import special

        return find(special if ufunc.__name__ in special.__all__ else namespace, ufunc.__name__)(
            *inputs
        )

    def array_function(self: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        modules = {"numpy": namespace, "numpy.linalg": namespace.linalg}
        return find(modules.get(function.__module__), function.__name__)(*args, **kwargs)

    _set(Tracer, __array_ufunc__=array_ufunc, __array_function__=array_function)


def _set(cls: type, **members: Any) -> None:
    for name, member in members.items():
        setattr(cls, name, member)


def _in_numpy_unless_traced(name: str, function: Method) -> Method:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        is_traced = _holds_tracer([*args, *kwargs.values()])
        return (function if is_traced else getattr(np.ndarray, name))(self, *args, **kwargs)

    return method


def install(xp: ModuleType) -> None:
    for operator, name in (_ARITHMETIC | _COMPARISONS).items():
        for prefix in ("", "r") if operator in _ARITHMETIC else ("",):
            special, function = f"__{prefix}{operator}__", getattr(xp, name)
            setattr(Tracer, special, _traced_operator(function, bool(prefix)))
            setattr(Array, special, _concrete_operator(special, function, bool(prefix)))
    for operator in _ARITHMETIC.keys() - {"divmod"}:
        setattr(Array, f"__i{operator}__", getattr(Array, f"__{operator}__"))
    _set(Tracer, **{f"__{operator}__": getattr(xp, name) for operator, name in _UNARY.items()})
    _set(Tracer, **{name: getattr(xp, name) for name in _METHODS.split()})
    _set(
        Array,
        **{
            name: _in_numpy_unless_traced(name, getattr(xp, name))
            for name in ("clip", "dot", "take")
        },
    )
    _set(Array, __getitem__=_get_concrete_item)
    _set(
        Tracer,
        __getitem__=get_item,
        __setitem__=_refuse_assignment,
        __len__=_length,
        __iter__=_iterate,
        size=property(lambda self: math.prod(self.shape)),
        itemsize=property(lambda self: self.dtype.itemsize),
        T=property(xp.transpose),
        mT=property(xp.matrix_transpose),
        real=property(xp.real),
        imag=property(xp.imag),
        flatten=xp.ravel,
        reshape=lambda self, *shape, order="C": xp.reshape(self, _one_or_many(shape), order),
        transpose=lambda self, *axes: xp.transpose(self, _one_or_many(axes) if axes else None),
        block_until_ready=lambda self: self,
    )
    for cls in (Tracer, Array):
        _set(
            cls,
            at=property(At),
            __round__=lambda self, ndigits=None: (
                xp.astype(xp.round(self), int) if ndigits is None else xp.round(self, ndigits)
            ),
        )
    # A concrete array keeps NumPy's namespace, so that SciPy treats it as the NumPy array it is.
    _set(Tracer, __array_namespace__=lambda self, api_version=None: xp)
    _install_numpy_protocols(xp)
