"""Arrays on their way between JAX and compiled code. Neither way copies a large one."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from mlir_ad import _native
from mlir_ad._core.array import Tracer, to_operand
from mlir_ad._core.dtypes import PYTHON_SCALAR_TYPES, canonical_dtype
from mlir_ad._ir.sizes import is_static
from mlir_ad._ir.types import ArrayType
from mlir_ad._jax import releases
from mlir_ad._jax.values import UnsupportedError, is_key, type_of_aval

#: How the dispatcher reads each class; see `FlattenHooks`.
READERS: dict[type, Any] = {
    releases.ArrayImpl: (operator.attrgetter("aval.weak_type"), None),
    releases.KeyArray: releases.KEY_READERS,
}


def aval_of(leaf: Any) -> Any:
    """The type that JAX gives an argument, which may be one of our arrays too."""
    if isinstance(leaf, Tracer) or getattr(type(leaf), "weak_type", None) is True:
        if not is_static(leaf.shape):
            raise UnsupportedError("a function of JAX cannot take an array with a dynamic axis")
        dtype = jax.dtypes.canonicalize_dtype(leaf.dtype)
        return jax.core.ShapedArray(leaf.shape, dtype, weak_type=leaf.weak_type)
    if isinstance(leaf, np.ndarray) and not leaf.dtype.isnative:
        leaf = to_operand(leaf)
    return jax.typeof(leaf)


def as_words(leaf: Any) -> Any:
    return jax.random.key_data(leaf) if is_key(leaf) else leaf


def as_operand(leaf: Any, aval: Any) -> Any:
    """An argument as compiled code takes it."""
    if isinstance(leaf, Tracer):
        return leaf
    if type(leaf) in PYTHON_SCALAR_TYPES:
        return np.array(leaf, aval.dtype)
    if aval.dtype == jax.dtypes.float0:
        return np.zeros(aval.shape, bool)
    with releases.outside_traces():
        return np.asarray(as_words(leaf), argument_type(leaf, aval).dtype)


def argument_type(leaf: Any, aval: Any) -> ArrayType:
    type = type_of_aval(releases.physical(aval))
    if isinstance(leaf, np.ndarray | np.generic) and aval.dtype != jax.dtypes.float0:
        return ArrayType(type.shape, canonical_dtype(leaf.dtype))
    return type


def from_words(array: Any, aval: Any) -> Any:
    """A result whose type no array of ours has."""
    if is_key(aval):
        return jax.random.wrap_key_data(array, impl=releases.key_implementation(aval.dtype))
    return np.zeros(aval.shape, aval.dtype) if aval.dtype == jax.dtypes.float0 else array


_place = functools.partial(releases.place_on_device, enable_x64=True)


def result_builder(avals: Sequence[Any], structure: Any) -> Callable[[list[Any]], Any]:
    """Makes a function from the results of compiled code to a tree of JAX's arrays."""
    device = jax.local_devices(backend="cpu")[0]
    sharding = releases.make_device_sharding(device)
    descriptions = tuple(
        functools.partial(from_words, aval=aval)
        if is_key(aval) or aval.dtype == jax.dtypes.float0
        else (jax.core.ShapedArray(aval.shape, aval.dtype, aval.weak_type), sharding, (device,))
        for aval in avals
    )
    return functools.partial(_native.place_results, _place, descriptions, structure.unflatten)
