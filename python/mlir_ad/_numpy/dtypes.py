"""Scalar types, and questions about dtypes."""

from typing import Any

import ml_dtypes
import numpy as np

from mlir_ad._core.array import Array, ArrayLike, Tracer, release, to_operand, type_of
from mlir_ad._core.dtypes import PYTHON_SCALAR_TYPES, canonical_dtype, promote
from mlir_ad._ir.types import BFLOAT16, FLOAT32, ArrayType, DType
from mlir_ad._primitives.elementwise import convert


class _ScalarType(type):
    """Serves as a dtype, and converts traced values too when it is called."""

    dtype: DType

    def __call__(cls, x: ArrayLike) -> Array:
        from mlir_ad._numpy.creation import array

        return array(x, cls.dtype)

    def __eq__(cls, other: object) -> bool:
        return cls is other or bool(cls.dtype.type == other)

    def __hash__(cls) -> int:
        return hash(cls.dtype.type)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls.dtype.type)


def _scalar_type(name: str) -> Any:
    fields = {
        "dtype": np.dtype(name),
        "__module__": "mlir_ad.numpy",
        "__doc__": f"The type {name}.",
    }
    return _ScalarType(name, (), fields)


bool_, bfloat16, float16, float32, float64 = map(
    _scalar_type, ("bool", "bfloat16", "float16", "float32", "float64")
)
int8, int16, int32, int64 = (_scalar_type(f"int{bits}") for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (_scalar_type(f"uint{bits}") for bits in (8, 16, 32, 64))
complex64, complex128 = _scalar_type("complex64"), _scalar_type("complex128")


def _type_of_any(x: Any) -> ArrayType:
    if isinstance(x, type) and x in PYTHON_SCALAR_TYPES:
        return PYTHON_SCALAR_TYPES[x]
    if isinstance(x, type | str | np.dtype):
        return ArrayType((), canonical_dtype(x))
    return type_of(to_operand(x))


def result_type(*args: Any) -> DType:
    """The dtype of an operation on these arrays, scalars or dtypes."""
    return promote(map(_type_of_any, args))[0]


def promote_types(a: Any, b: Any) -> DType:
    """The dtype of an operation on two dtypes."""
    return result_type(a, b)


def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    """Whether NumPy's rule `casting` allows the conversion."""
    return np.can_cast(result_type(from_), result_type(to), casting)


def _as_builtin(dtype: Any) -> Any:
    """NumPy does not count bfloat16 as a float."""
    return FLOAT32 if result_type(dtype) == BFLOAT16 else result_type(dtype)


def issubdtype(arg1: Any, arg2: Any) -> bool:
    """Whether the first dtype is the second, or of that kind, such as `floating`."""
    if arg2 in (np.floating, np.inexact, np.number) and np.issubdtype(arg1, BFLOAT16):
        return True
    return np.issubdtype(arg1, arg2)


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether the dtype is of a kind such as "real floating", or of one in a tuple."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if isinstance(kind, str):
        return np.isdtype(_as_builtin(dtype), kind)
    return result_type(dtype) == result_type(kind)


def finfo(dtype: Any) -> Any:
    """The limits of a floating-point dtype."""
    return ml_dtypes.finfo(result_type(dtype))


def iinfo(dtype: Any) -> Any:
    """The limits of an integer dtype."""
    return np.iinfo(result_type(dtype))


def astype(x: ArrayLike, dtype: Any, /, *, copy: bool = False, device: Any = None) -> Array:
    """Converts to a dtype. A float is clamped into an integer's range, and NaN becomes 0."""
    x = to_operand(x)
    dtype = canonical_dtype(dtype)
    return convert(release(x) if copy and not isinstance(x, Tracer) else x, dtype)
