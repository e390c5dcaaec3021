"""Functions that make arrays. There is one device, so `device` has no effect."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mlir_ad._core.array import (
    Array,
    ArrayLike,
    Tracer,
    abstract_type,
    release,
    to_operand,
    type_of,
    wrap,
)
from mlir_ad._core.dispatch import ambient_trace
from mlir_ad._core.dtypes import PYTHON_SCALAR_TYPES, canonical_dtype, promote
from mlir_ad._ir.errors import ConcretizationTypeError
from mlir_ad._ir.sizes import DynamicSize, count_steps, is_dynamic, larger
from mlir_ad._ir.types import BOOL, FLOAT64, is_inexact
from mlir_ad._numpy.dtypes import astype
from mlir_ad._numpy.elementwise import floor, greater, power, where
from mlir_ad._numpy.joining import concatenate, stack
from mlir_ad._numpy.shaping import broadcast_arrays, reshape
from mlir_ad._primitives import layout
from mlir_ad._primitives.arguments import (
    as_result,
    as_shape,
    as_size,
    at_least_float32,
    promote_inexact,
)
from mlir_ad._primitives.axes import broadcast_to, moveaxis, positions
from mlir_ad._primitives.elementwise import convert, size_as_array
from mlir_ad._primitives.integers import adopt


def _entries(nested: Any) -> Iterator[Any]:
    for item in nested:
        yield from _entries(item) if isinstance(item, list | tuple) else (item,)


def _from_nested(nested: Any, dtype: Any) -> Any:
    entries = [*_entries(nested)]
    kinds = set(map(type, entries))
    if kinds <= PYTHON_SCALAR_TYPES.keys():
        return to_operand(np.array(nested, dtype))
    operands = [*map(to_operand, entries)]
    dtype = promote(map(type_of, operands))[0] if dtype is None else dtype
    if not any(isinstance(x, Tracer) for x in operands):
        return np.array(nested, dtype)

    def build(item: Any) -> Any:
        if isinstance(item, list | tuple):
            return stack([*map(build, item)])
        return adopt(to_operand(item), dtype)

    return build(nested)


def asarray(a: Any, dtype: Any = None, *, copy: bool | None = None, device: Any = None) -> Array:
    """`a` as an array. Like NumPy's, it shares the memory of an array of the right dtype."""
    dtype = None if dtype is None else canonical_dtype(dtype)
    if isinstance(a, list | tuple):
        a, copy = _from_nested(a, dtype), False
    elif type(a) is DynamicSize:
        a = size_as_array(a)
    elif type(a) is int and dtype is not None:
        a = np.array(a, dtype)
    a = to_operand(a)
    a = release(a) if copy else as_result(a)
    return a if dtype is None else convert(a, dtype)


def array(
    object: Any, dtype: Any = None, copy: bool = True, *, ndmin: int = 0, device: Any = None
) -> Array:
    """A new array, from an array, a scalar, or nested lists of them."""
    x = asarray(object, dtype, copy=copy)
    return reshape(x, (1,) * (ndmin - x.ndim) + x.shape) if ndmin > x.ndim else x


def copy(a: ArrayLike) -> Array:
    """A new array with the same elements."""
    return array(a)


def from_dlpack(x: Any, /, *, copy: bool | None = None, device: Any = None) -> Array:
    """An array that shares the memory of another library's array."""
    return asarray(x if isinstance(x, Tracer) else np.from_dlpack(x), copy=copy)


def full(shape: Any, fill_value: ArrayLike, dtype: Any = None, *, device: Any = None) -> Array:
    """An array that holds one value everywhere."""
    value = asarray(fill_value, dtype)
    shape = as_shape(shape)
    return broadcast_to(value, shape) if value.ndim else layout.full(shape, value)


def zeros(shape: Any, dtype: Any = None, *, device: Any = None) -> Array:
    """An array of zeros, by default of float64."""
    return full(shape, 0, FLOAT64 if dtype is None else dtype)


def ones(shape: Any, dtype: Any = None, *, device: Any = None) -> Array:
    """An array of ones, by default of float64."""
    return full(shape, 1, FLOAT64 if dtype is None else dtype)


def full_like(
    a: ArrayLike, fill_value: ArrayLike, dtype: Any = None, shape: Any = None, *, device: Any = None
) -> Array:
    """Like `full`, with the shape and dtype of `a` as defaults."""
    model = abstract_type(a)
    if dtype is None:
        fill_value = adopt(to_operand(fill_value), model.dtype, model.weak)
    return full(model.shape if shape is None else shape, fill_value, dtype)


def zeros_like(a: ArrayLike, dtype: Any = None, shape: Any = None, *, device: Any = None) -> Array:
    """Zeros, with the shape and dtype of `a` as defaults."""
    return full_like(a, 0, dtype, shape)


def ones_like(a: ArrayLike, dtype: Any = None, shape: Any = None, *, device: Any = None) -> Array:
    """Ones, with the shape and dtype of `a` as defaults."""
    return full_like(a, 1, dtype, shape)


def arange(
    start: Any, stop: Any = None, step: Any = None, dtype: Any = None, *, device: Any = None
) -> Array:
    """Evenly spaced values from `start` up to `stop`, which is left out."""
    start, stop = (0, start) if stop is None else (start, stop)
    step = 1 if step is None else step
    bounds = start, stop, step
    if any(isinstance(x, Tracer) for x in bounds):
        raise ConcretizationTypeError(
            "the bounds of arange decide its size, so they cannot be traced. Write "
            "`start + step * arange(count)`, or make them static arguments of `jit`."
        )
    dtype = promote(type_of(to_operand(x)) for x in bounds)[0] if dtype is None else dtype
    is_whole = all(isinstance(x, int | DynamicSize) for x in bounds) and step != 0
    if not (is_whole and ambient_trace.get()):
        return asarray(np.arange(start, stop, step, dtype=canonical_dtype(dtype)))
    steps = positions(count_steps((stop - start) * (1 if step > 0 else -1), abs(step)))
    steps = steps if step == 1 else steps * step
    return astype(steps + start if is_dynamic(start) or start else steps, dtype)


def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    """`num` evenly spaced values from `start` to `stop`."""
    (num,) = as_shape(num)
    inferred = promote_inexact(start, stop)[0].dtype
    dtype = inferred if dtype is None else canonical_dtype(dtype)
    step_dtype = dtype if is_inexact(dtype) else FLOAT64
    start, stop = broadcast_arrays(
        *(at_least_float32(astype(x, step_dtype)) for x in (start, stop))
    )
    intervals = num - 1 if endpoint else num
    count = reshape(astype(positions(num), start.dtype), (num, *[1] * start.ndim))
    if dtype.kind in "iu":
        # Dividing last keeps whole values whole, so that rounding down does not lower them.
        values = floor(start + count * (stop - start) / larger(intervals, 1))
    else:
        share = count / larger(intervals, 1)
        values = start * (1 - share) + stop * share
    values = astype(moveaxis(values, 0, axis), dtype)
    if not retstep:
        return values
    step = where(greater(intervals, 0), (stop - start) / larger(intervals, 1), math.nan)
    return values, astype(step, step_dtype)


def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    """`base` to the powers that `linspace` gives."""
    start, stop, base = broadcast_arrays(*promote_inexact(*promote_inexact(start, stop), base))
    exponents = linspace(at_least_float32(start), at_least_float32(stop), num, endpoint)
    values = moveaxis(power(base, exponents), 0, axis)
    return astype(values, start.dtype if dtype is None else dtype)


def _diagonal_offsets(rows: Any, columns: Any) -> Any:
    shape = rows, rows if columns is None else columns
    return positions(shape, 1) - positions(shape, 0)


def eye(
    N: int, M: int | None = None, k: int = 0, dtype: Any = None, *, device: Any = None
) -> Array:
    """A matrix with ones on diagonal `k`."""
    return astype(_diagonal_offsets(N, M) == k, dtype)


def identity(n: int, dtype: Any = None) -> Array:
    """The identity matrix."""
    return eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = None) -> Array:
    """A matrix with ones on and below diagonal `k`."""
    return astype(_diagonal_offsets(N, M) <= k, dtype)


def _triangle(name: str, m: ArrayLike, k: int, is_lower: bool) -> Array:
    m = to_operand(m)
    if m.ndim < 2:
        raise ValueError(f"{name} needs at least two axes, but got {type_of(m)}")
    offsets = _diagonal_offsets(*m.shape[-2:])
    return where(offsets <= k if is_lower else offsets >= k, m, np.zeros((), m.dtype))


def tril(m: ArrayLike, k: int = 0) -> Array:
    """Zeroes the elements above diagonal `k` of the last two axes."""
    return _triangle("tril", m, k, is_lower=True)


def triu(m: ArrayLike, k: int = 0) -> Array:
    """Zeroes the elements below diagonal `k` of the last two axes."""
    return _triangle("triu", m, k, is_lower=False)


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    """The rows and columns of the elements on and below diagonal `k`."""
    return tuple(map(wrap, np.tril_indices(n, k, m)))


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Array, ...]:
    """The rows and columns of the elements on and above diagonal `k`."""
    return tuple(map(wrap, np.triu_indices(n, k, m)))


def diag_indices(n: int, ndim: int = 2) -> tuple[Array, ...]:
    """The indices of the main diagonal."""
    return (arange(n),) * ndim


def diag(v: ArrayLike, k: int = 0) -> Array:
    """Diagonal `k` of a matrix, or the matrix that has a vector there."""
    from mlir_ad._numpy.taking import diagonal

    v = to_operand(v)
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"diag takes a vector or a matrix, but got {type_of(v)}")
    filler = zeros(abs(as_size(k)), v.dtype)
    columns = concatenate([filler, v] if k > 0 else [v, filler])
    return where(eye(columns.shape[0], k=k, dtype=BOOL), columns, np.zeros((), v.dtype))


def meshgrid(*xi: ArrayLike, sparse: bool = False, indexing: str = "xy") -> list[Array]:
    """The coordinates of a grid, from those along each axis."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', but got {indexing!r}")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    lines = [
        reshape(x, [-1 if i == axis else 1 for i in range(len(xi))])
        for x, axis in zip(xi, axes, strict=True)
    ]
    return lines if sparse else broadcast_arrays(*lines)
