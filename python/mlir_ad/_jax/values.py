"""How our arrays hold the values of JAX.

A PRNG key is one unsigned integer, so that whatever moves elements moves keys too. A token, and an
element of the empty dtype `float0`, is a bool that nothing reads. No array is weakly typed, since a
jaxpr spells out every conversion.
"""

from typing import Any

import jax
import numpy as np

from mlir_ad._core.array import snapshot
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.types import BOOL, ELEMENT_TYPES, UINT32, UINT64, ArrayType, DType
from mlir_ad._jax import releases
from mlir_ad._primitives import layout
from mlir_ad._primitives.elementwise import iota, map_elements
from mlir_ad._primitives.indexing import Span, read_slice

_KEY_DTYPES: dict[tuple[int, ...], DType] = {(1,): UINT32, (2,): UINT64}


class UnsupportedError(NotImplementedError):
    """The JAX program has a primitive, a parameter or a dtype that cannot be translated."""

    __module__ = "mlir_ad.jax"
    #: Whether the message names the primitive and the line yet.
    is_located = False


def is_key(aval: Any) -> bool:
    return hasattr(aval, "dtype") and jax.dtypes.issubdtype(aval.dtype, jax.dtypes.prng_key)


def is_differentiable(aval: Any) -> bool:
    dtype = getattr(aval, "dtype", None)
    return isinstance(dtype, np.dtype) and dtype in ELEMENT_TYPES and dtype.kind in "fcV"


def type_of_aval(aval: Any) -> ArrayType:
    if releases.is_token(aval):
        return ArrayType((), BOOL)
    if not isinstance(aval, jax.core.ShapedArray):
        raise UnsupportedError(f"a value of type {aval} is no array")
    dtype, shape = aval.dtype, tuple(map(int, aval.shape))
    if isinstance(dtype, np.dtype) and dtype in ELEMENT_TYPES:
        return ArrayType(shape, dtype)
    if dtype == jax.dtypes.float0:
        return ArrayType(shape, BOOL)
    if not is_key(aval):
        raise UnsupportedError(f"arrays of dtype {dtype} are not supported")
    words = releases.key_implementation(dtype).key_shape
    if words not in _KEY_DTYPES:
        raise UnsupportedError(f"keys of type {dtype} are not supported; use JAX's default kind")
    return ArrayType(shape, _KEY_DTYPES[words])


def constant(value: Any, aval: Any) -> np.ndarray:
    type = type_of_aval(aval)
    if is_key(aval):
        with releases.outside_traces():
            words = np.asarray(jax.random.key_data(value), type.dtype)
        return np.asarray(
            words[..., 0] << 32 | words[..., 1] if words.shape[-1] == 2 else words[..., 0]
        )
    if releases.is_token(aval) or aval.dtype == jax.dtypes.float0:
        return np.zeros(type.shape, BOOL)
    # A jaxpr may hold a Python float that is too large for its dtype.
    with np.errstate(over="ignore"):
        return snapshot(np.asarray(value).astype(type.dtype, copy=False))


def last_axis_at(x: Any, position: int) -> Any:
    return read_slice(x, [*(Span(0, size) for size in x.shape[:-1]), Span(position, 1, 1, True)])


def _join(high: Scalar, low: Scalar) -> Scalar:
    return (high.astype(UINT64) << 32) | low.astype(UINT64)


def _word(key: Scalar, position: Scalar) -> Scalar:
    return position.equals(0).select(key >> 32, key).astype(UINT32)


def join_words(words: Any) -> Any:
    """Keys, from an array whose last axis runs over the words of each."""
    parts = [last_axis_at(words, i) for i in range(words.shape[-1])]
    return map_elements("key", _join, *parts) if len(parts) == 2 else parts[0]


def split_words(keys: Any) -> Any:
    column = layout.reshape(keys, (*keys.shape, 1))
    return (
        map_elements("key_data", _word, column, iota((2,), 0)) if keys.dtype == UINT64 else column
    )


def from_physical(x: Any, aval: Any) -> Any:
    return join_words(x) if is_key(aval) else x


def to_physical(x: Any, aval: Any) -> Any:
    return split_words(x) if is_key(aval) else x
