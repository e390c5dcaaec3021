"""Keeps a Python integer from wrapping around when it takes the dtype of a narrower array."""

import functools
from typing import Any

import numpy as np

from mlir_ad._core.array import Tracer, type_of, wrap
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.types import DType
from mlir_ad._primitives import control, reduction
from mlir_ad._primitives.elementwise import convert, map_all


@functools.cache
def limits_of(dtype: DType) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def _is_known_within(x: Any, low: int, high: int) -> bool:
    if isinstance(x, Tracer):
        return False
    if not x.ndim:
        return low <= int(x) <= high
    return not x.size or (low <= int(x.min()) and int(x.max()) <= high)


def may_not_fit(x: Any, dtype: DType) -> bool:
    """Whether `x` holds Python integers that can lie outside an integer dtype."""
    if dtype.kind not in "iu" or x.dtype.kind not in "iu" or x.dtype == dtype:
        return False
    return type_of(x).weak and not _is_known_within(x, *limits_of(dtype))


def _clamp(x: Scalar, low: int, high: int) -> Scalar:
    return x.maximum(low).minimum(high)


def _is_within(x: Scalar, low: int, high: int) -> Scalar:
    return _clamp(x, low, high).equals(x)


def _shared_range(x: Any, low: int | None, high: int | None) -> tuple[int, int]:
    least, most = limits_of(x.dtype)
    return least if low is None else max(low, least), most if high is None else min(high, most)


def clamp(x: Any, low: int | None, high: int | None) -> Any:
    """Limits integers to a range, whose ends need not fit their dtype."""
    low, high = _shared_range(x, low, high)
    if (low, high) == limits_of(x.dtype):
        return x
    if isinstance(x, Tracer):
        return map_all("clip", _clamp, [x], low, high)[0]
    return wrap(np.asarray(np.clip(np.asarray(x), low, high)), type_of(x).weak)


def adopt(x: Any, dtype: DType, weak: bool = False, lowest: int | None = None) -> Any:
    """A conversion that the user did not ask for. It refuses a Python integer that does not fit.

    Negative integers down to `lowest` pass too, where wrapping them gives the right result.
    """
    if may_not_fit(x, dtype):
        low, high = limits_of(dtype)
        _require_within(x, low if lowest is None else lowest, high, dtype)
    return convert(x, dtype, weak)


def adopt_bits(x: Any, dtype: DType) -> Any:
    """As `adopt`, for a pattern of bits, which may be written with or without a sign."""
    if may_not_fit(x, dtype):
        count = 2 ** (8 * dtype.itemsize)
        _require_within(x, -count, count - 1, dtype)
    return convert(x, dtype)


def _require_within(x: Any, low: int, high: int, dtype: DType) -> None:
    remedy = "Convert the array to a wider dtype with `astype`."
    if not isinstance(x, Tracer):
        if not _is_known_within(x, low, high):
            raise OverflowError(f"the Python integer {x} does not fit {dtype}. {remedy}")
    # A whole array of them comes from the likes of `where(c, 1, 0)`. Against 32 bits, which that
    # meets often and all but always fits, it does not pay for a pass of its own.
    elif not x.ndim or dtype.itemsize < 4:
        (fits,) = map_all("fits", _is_within, [x], *_shared_range(x, low, high))
        fits = reduction.reduce("min", fits, range(x.ndim)) if x.ndim else fits
        control.require(fits, f"a Python integer does not fit {dtype}. {remedy}")
