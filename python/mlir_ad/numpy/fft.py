"""Discrete Fourier transforms, as in `jax.numpy.fft`. They take any length."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mlir_ad._core.array import Array, ArrayLike, type_of
from mlir_ad._ir.sizes import Shape, is_at_least, same_shape, smaller
from mlir_ad._ir.types import FLOAT64, real_dtype
from mlir_ad._numpy import elementwise as ops
from mlir_ad._numpy.creation import asarray
from mlir_ad._numpy.joining import roll
from mlir_ad._primitives import fourier, indexing, layout
from mlir_ad._primitives.arguments import (
    Axis,
    as_axes,
    as_sizes,
    at_least_float32,
    promote_inexact,
)
from mlir_ad._primitives.axes import moveaxis, positions
from mlir_ad._primitives.elementwise import convert

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

_Axes = Sequence[int] | None
#: The power of the length that divides a forward transform. The inverse takes the rest.
_POWERS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}


def _fit(x: Any, shape: Shape) -> Any:
    """Cuts each axis, or pads it with zeros."""
    kept = tuple(map(smaller, x.shape, shape))
    if not same_shape(kept, x.shape):
        x = indexing.read_slice(x, [indexing.Span(0, size) for size in kept])
    if same_shape(kept, shape):
        return x
    added = tuple(size - own for size, own in zip(shape, kept, strict=True))
    return layout.pad(x, np.zeros((), x.dtype), (0,) * x.ndim, added)


def _transform(
    name: str,
    a: ArrayLike,
    s: _Axes,
    axes: _Axes,
    norm: str | None,
    is_inverse: bool,
    is_real: bool,
) -> Array:
    if norm not in _POWERS:
        raise ValueError(f"norm must be 'backward', 'ortho' or 'forward', but got {norm!r}")
    x = at_least_float32(promote_inexact(a)[0])
    if is_real and not is_inverse and x.dtype.kind == "c":
        raise TypeError(f"{name} takes real numbers, but got {type_of(x)}")
    if is_inverse or not is_real:
        x = convert(x, np.promote_types(x.dtype, np.complex64))
    axes = as_axes(range(-len(s), 0) if axes is None and s is not None else axes, x.ndim)
    if s is not None and len(s) != len(axes):
        raise ValueError(f"{name} got {len(s)} lengths for {len(axes)} axes")
    if not axes:
        return x
    gives_reals, last = is_real and is_inverse, range(-len(axes), 0)
    x = moveaxis(x, axes, last)
    batch, lengths = x.shape[: -len(axes)], x.shape[-len(axes) :] if s is None else as_sizes(s)
    if gives_reals and s is None:
        lengths = (*lengths[:-1], 2 * (lengths[-1] - 1))
    if any(is_at_least(0, n) for n in lengths):
        raise ValueError(f"{name} needs lengths of at least 1, but got {lengths}")
    x = _fit(x, (*batch, *lengths[:-1], lengths[-1] // 2 + 1 if gives_reals else lengths[-1]))
    if gives_reals:
        y = fourier.irfft(x, len(axes), lengths[-1])
    else:
        y = fourier.fft(x, len(axes), is_inverse)
    if power := 1 - _POWERS[norm] if is_inverse else _POWERS[norm]:
        count = math.prod(lengths)
        count = count if isinstance(count, int) else asarray(count, FLOAT64)
        y = y * asarray(count**-power, real_dtype(y.dtype))
    return moveaxis(y, last, axes)


def fftn(a: ArrayLike, s: _Axes = None, axes: _Axes = None, norm: str | None = None) -> Array:
    """The transform over `axes`, which are cut or padded with zeros to the lengths `s`."""
    return _transform("fftn", a, s, axes, norm, is_inverse=False, is_real=False)


def ifftn(a: ArrayLike, s: _Axes = None, axes: _Axes = None, norm: str | None = None) -> Array:
    """The inverse of `fftn`."""
    return _transform("ifftn", a, s, axes, norm, is_inverse=True, is_real=False)


def rfftn(a: ArrayLike, s: _Axes = None, axes: _Axes = None, norm: str | None = None) -> Array:
    """`fftn` of real numbers, with only the first `n // 2 + 1` frequencies of the last axis."""
    return _transform("rfftn", a, s, axes, norm, is_inverse=False, is_real=True)


def irfftn(a: ArrayLike, s: _Axes = None, axes: _Axes = None, norm: str | None = None) -> Array:
    """The inverse of `rfftn`. Without `s`, the last length is taken to be even."""
    return _transform("irfftn", a, s, axes, norm, is_inverse=True, is_real=True)


def fft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """`fftn` along one axis."""
    return fftn(a, None if n is None else [n], [axis], norm)


def ifft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """`ifftn` along one axis."""
    return ifftn(a, None if n is None else [n], [axis], norm)


def rfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """`rfftn` along one axis."""
    return rfftn(a, None if n is None else [n], [axis], norm)


def irfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """`irfftn` along one axis."""
    return irfftn(a, None if n is None else [n], [axis], norm)


def fft2(a: ArrayLike, s: _Axes = None, axes: _Axes = (-2, -1), norm: str | None = None) -> Array:
    """`fftn` over two axes."""
    return fftn(a, s, axes, norm)


def ifft2(a: ArrayLike, s: _Axes = None, axes: _Axes = (-2, -1), norm: str | None = None) -> Array:
    """`ifftn` over two axes."""
    return ifftn(a, s, axes, norm)


def rfft2(a: ArrayLike, s: _Axes = None, axes: _Axes = (-2, -1), norm: str | None = None) -> Array:
    """`rfftn` over two axes."""
    return rfftn(a, s, axes, norm)


def irfft2(a: ArrayLike, s: _Axes = None, axes: _Axes = (-2, -1), norm: str | None = None) -> Array:
    """`irfftn` over two axes."""
    return irfftn(a, s, axes, norm)


def _opposite(norm: str | None) -> str:
    return {None: "forward", "backward": "forward", "forward": "backward"}.get(norm, str(norm))


def hfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The real spectrum of a Hermitian signal, given the first half of that signal."""
    return irfft(ops.conjugate(a), n, axis, _opposite(norm))


def ihfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The inverse of `hfft`."""
    return ops.conjugate(rfft(a, n, axis, _opposite(norm)))


def fftfreq(n: int, d: ArrayLike = 1.0, *, dtype: Any = None) -> Array:
    """The frequency of each element of an `fft` of `n` samples that are `d` apart."""
    k = positions(n)
    return asarray(ops.divide(ops.where(2 * k < n, k, k - n), ops.multiply(d, n)), dtype)


def rfftfreq(n: int, d: ArrayLike = 1.0, *, dtype: Any = None) -> Array:
    """The same for an `rfft`."""
    return asarray(ops.divide(positions(n // 2 + 1), ops.multiply(d, n)), dtype)


def _shift(x: ArrayLike, axes: Axis, sign: int) -> Array:
    x = asarray(x)
    for axis in as_axes(axes, x.ndim):
        x = roll(x, sign * (x.shape[axis] // 2), axis)
    return x


def fftshift(x: ArrayLike, axes: Axis = None) -> Array:
    """Moves the frequency 0 to the middle."""
    return _shift(x, axes, 1)


def ifftshift(x: ArrayLike, axes: Axis = None) -> Array:
    """The inverse of `fftshift`."""
    return _shift(x, axes, -1)
