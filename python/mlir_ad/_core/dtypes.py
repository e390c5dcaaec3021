"""Type promotion, as JAX does it with 64-bit types enabled."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from mlir_ad._ir.types import (
    BOOL,
    COMPLEX128,
    ELEMENT_TYPES,
    FLOAT32,
    FLOAT64,
    INT64,
    ArrayType,
    DType,
    is_inexact,
    kind_of,
)

#: The dtype of a derivative with respect to an integer. It holds no data.
float0 = np.dtype([("float0", np.void, 0)])

PYTHON_SCALAR_TYPES: dict[type, ArrayType] = {
    bool: ArrayType((), BOOL),
    int: ArrayType((), INT64, weak=True),
    float: ArrayType((), FLOAT64, weak=True),
    complex: ArrayType((), COMPLEX128, weak=True),
}

# Each chain runs from narrow to wide. Operands meet at the narrowest type that all of them reach.
_CHAINS = (
    "bool weak_int int8 int16 int32 int64 weak_float float16 float32 float64 complex128",
    "weak_int uint8 uint16 uint32 uint64 weak_float bfloat16 float32 complex64 complex128",
    "uint8 int16",
    "uint16 int32",
    "uint32 int64",
    "weak_float weak_complex complex64",
)
_WEAK_NAMES = {"i": "weak_int", "u": "weak_int", "f": "weak_float", "c": "weak_complex"}
_WEAK_DTYPES = {"weak_int": INT64, "weak_float": FLOAT64, "weak_complex": COMPLEX128}


@functools.cache
def _reach(name: str) -> frozenset[str]:
    chains = (chain.split() for chain in _CHAINS)
    wider = (chain[chain.index(name) + 1] for chain in chains if name in chain[:-1])
    return frozenset({name}).union(*map(_reach, wider))


@functools.cache
def _join(operands: frozenset[tuple[DType, bool]]) -> tuple[DType, bool]:
    all_weak = all(weak for _, weak in operands)
    names = (_WEAK_NAMES[kind_of(d)] if weak and not all_weak else d.name for d, weak in operands)
    common = frozenset.intersection(*map(_reach, names))
    narrowest = max(common, key=lambda name: len(_reach(name)))
    if narrowest in _WEAK_DTYPES:
        return _WEAK_DTYPES[narrowest], True
    return np.dtype(narrowest), all_weak


def promote(types: Iterable[ArrayType]) -> tuple[DType, bool]:
    """The common dtype, and whether it is weak."""
    return _join(frozenset([(type.dtype, type.weak) for type in types]))


def to_inexact(dtype: DType) -> DType:
    if is_inexact(dtype):
        return dtype
    return FLOAT64 if dtype.itemsize == 8 else FLOAT32


def canonical_dtype(dtype: Any) -> DType:
    """The supported dtype that the user means, in this machine's byte order."""
    given = np.dtype(dtype)
    native = given if given.isnative else given.newbyteorder()
    if native not in ELEMENT_TYPES:
        raise TypeError(f"arrays of dtype {given} are not supported; use a numeric dtype or bool")
    return native
