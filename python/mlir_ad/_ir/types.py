"""The types of arrays, and their spelling in MLIR."""

import functools
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from mlir_ad._ir.errors import DynamicSizeError
from mlir_ad._ir.sizes import Shape, as_key, is_dynamic, is_static

DType = np.dtype[Any]

BOOL = np.dtype(bool)
INT32, INT64 = np.dtype(np.int32), np.dtype(np.int64)
UINT32, UINT64 = np.dtype(np.uint32), np.dtype(np.uint64)
BFLOAT16, FLOAT16 = np.dtype(ml_dtypes.bfloat16), np.dtype(np.float16)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
COMPLEX64, COMPLEX128 = np.dtype(np.complex64), np.dtype(np.complex128)

# MLIR's integers have no sign. The ops that act on them do.
ELEMENT_TYPES: dict[DType, str] = {
    BOOL: "i1",
    **{np.dtype(f"{sign}int{bits}"): f"i{bits}" for sign in ("u", "") for bits in (8, 16, 32, 64)},
    BFLOAT16: "bf16",
    FLOAT16: "f16",
    FLOAT32: "f32",
    FLOAT64: "f64",
    COMPLEX64: "complex<f32>",
    COMPLEX128: "complex<f64>",
}


def kind_of(dtype: DType) -> str:
    """NumPy's letter for the kind, but "f" for bfloat16 too."""
    return "f" if dtype.kind == "V" else dtype.kind


def is_inexact(dtype: DType) -> bool:
    return dtype.kind in "fcV"


def real_dtype(dtype: DType) -> DType:
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


class ArrayType(NamedTuple):
    shape: Shape
    dtype: DType
    #: As for a Python scalar: the dtype gives way to that of the other operand.
    weak: bool = False

    @property
    def mlir(self) -> str:
        if is_static(self.shape):
            return _tensor_type(self.shape, self.dtype)
        return _tensor_type(tuple("?" if is_dynamic(n) else n for n in self.shape), self.dtype)

    def __hash__(self) -> int:
        try:
            return tuple.__hash__(self)
        except DynamicSizeError:
            return hash((as_key(self.shape), self.dtype, self.weak))

    def with_shape(self, shape: Any) -> "ArrayType":
        return ArrayType(tuple(shape), self.dtype, self.weak)

    def __repr__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"


@functools.lru_cache(maxsize=4096)
def _tensor_type(shape: Shape, dtype: DType) -> str:
    sizes = "".join(f"{size}x" for size in shape)
    return f"tensor<{sizes}{ELEMENT_TYPES[dtype]}>"


def format_number(value: Any, dtype: DType) -> str:
    """Floats are written as their bits, which covers infinities and NaNs and never rounds."""
    if dtype.kind == "b":
        return "1" if value else "0"
    array = np.asarray(value, dtype)
    if dtype.kind in "iu":
        return str(array.view(f"i{dtype.itemsize}"))
    return f"0x{int(array.view(f'u{dtype.itemsize}')):X}"


def format_dense(array: np.ndarray) -> str:
    if array.size == 0:
        return "dense<>"
    if array.dtype.kind == "b":
        return f"dense<{str(array.tolist()).lower()}>"
    return f'dense<"0x{array.tobytes().hex()}">'


def quote(text: str) -> str:
    """A string literal. `%` and `@` are escaped too, so that text never reads as a name."""
    data = text.encode(errors="backslashreplace")
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\%@' else f"\\{b:02X}" for b in data)
    return f'"{"".join(plain)}"'
