"""Gives arrays their operators and methods."""

import array
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from numbers import Number
from types import ModuleType
from typing import Any

import numpy as np

from mlir_ad._core.array import Array, Tracer
from mlir_ad._ir.sizes import DynamicSize
from mlir_ad._numpy import concrete, protocols
from mlir_ad._numpy.indexing import get_item
from mlir_ad._numpy.updates import At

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
_MIRRORS = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
_METHODS = """all any argmax argmin argsort astype clip conj conjugate copy cumprod cumsum diagonal
dot max mean min nonzero prod ptp ravel repeat round searchsorted sort squeeze std sum swapaxes take
trace var"""
#: Those in which NumPy would be less accurate.
_OWN_METHODS = "cumprod cumsum mean prod round std sum trace var"
_NUMBERS = (np.ndarray, np.generic, int, float, complex)
_OPERANDS = (Tracer, DynamicSize, *_NUMBERS, list, tuple, memoryview, array.array)

Method = Callable[..., Any]


def _has_own_operator(mirror: str, other: Any) -> bool:
    """Whether `other` is no array, and knows better what to do with one."""
    if isinstance(other, list | tuple):
        base: type = list if isinstance(other, list) else tuple
    elif isinstance(other, _OPERANDS) or hasattr(other, "__array__"):
        return False
    elif isinstance(other, Number | Sequence | None):
        return False  # NumPy has a meaning for these.
    else:
        base = object
    return getattr(type(other), mirror, None) is not getattr(base, mirror, None)


def _traced_operator(function: Method, is_reflected: bool, defers: Callable[[Any], bool]) -> Method:
    def method(self: Any, other: Any) -> Any:
        if isinstance(other, _OPERANDS):
            if defers(other):
                return NotImplemented
        elif getattr(other, "__array_ufunc__", True) is None or not (
            hasattr(other, "__array__") or hasattr(other, "__dlpack__")
        ):
            return NotImplemented
        return function(other, self) if is_reflected else function(self, other)

    return method


def _install_operator(name: str, function: Method, ufunc: Method, is_reflected: bool) -> None:
    special = f"__r{name}__" if is_reflected else f"__{name}__"
    mirror = _MIRRORS.get(name, f"r{name}")
    # By the time of a reflected operator, the other operand has had its turn.
    defers = functools.partial(_has_own_operator, "" if is_reflected else f"__{mirror}__")
    traced = _traced_operator(function, is_reflected, defers)
    setattr(Tracer, special, traced)
    in_numpy = (lambda a, b: ufunc(b, a)) if is_reflected else getattr(np.ndarray, special)
    setattr(Array, special, concrete.operator(special, in_numpy, traced, defers))
    if name in _ARITHMETIC and name not in ("divmod", "matmul"):
        for base, element_class in concrete.ELEMENT_CLASSES.items():
            setattr(element_class, special, concrete.element_operator(special, base))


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


def _set(cls: type, **members: Any) -> None:
    for name, member in members.items():
        setattr(cls, name, member)


def _concrete_dot(dot: Method) -> Method:
    plain = concrete.operator("dot", np.dot, dot, lambda _: False)
    return lambda self, b, out=None: plain(self, b) if out is None else np.dot(self, b, out)


def install(xp: ModuleType) -> None:
    for operator, name in (_ARITHMETIC | _COMPARISONS).items():
        for is_reflected in (False, True) if operator in _ARITHMETIC else (False,):
            _install_operator(operator, getattr(xp, name), getattr(np, name), is_reflected)
    for operator in _ARITHMETIC.keys() - {"divmod"}:
        setattr(Array, f"__i{operator}__", getattr(Array, f"__{operator}__"))
    _set(Tracer, **{f"__{operator}__": getattr(xp, name) for operator, name in _UNARY.items()})
    _set(Tracer, **{name: getattr(xp, name) for name in _METHODS.split()})
    for name in ("clip", "take"):
        setattr(Array, name, concrete.in_numpy_unless_traced(name, getattr(xp, name)))
    for name in _OWN_METHODS.split():
        setattr(Array, name, concrete.in_our_kernels(name, getattr(xp, name)))
    _set(Array, __getitem__=concrete.get_concrete_item, dot=_concrete_dot(xp.dot))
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
    _set(
        Tracer,
        __array_ufunc__=protocols.array_ufunc(xp),
        __array_function__=protocols.array_function(xp),
    )
