"""Correlation and convolution of vectors."""

from typing import Any

from mlir_ad._core.array import Array, ArrayLike, type_of
from mlir_ad._lax.windows import conv_general_dilated
from mlir_ad._numpy.elementwise import conjugate
from mlir_ad._numpy.shaping import flip, ravel, reshape
from mlir_ad._primitives.arguments import promote_inexact


def correlate(a: ArrayLike, v: ArrayLike, mode: str = "valid", *, precision: Any = None) -> Array:
    """The cross-correlation of two vectors. The mode is "valid", "same" or "full"."""
    a, v = promote_inexact(a, v)
    if a.ndim != 1 or v.ndim != 1 or not a.size or not v.size:
        raise ValueError(
            f"expected two vectors with elements, but got {type_of(a)} and {type_of(v)}"
        )
    if a.size < v.size:
        return flip(conjugate(correlate(v, a, mode)))
    widths = {"valid": (0, 0), "same": (v.size // 2, (v.size - 1) // 2), "full": (v.size - 1,) * 2}
    if mode not in widths:
        raise ValueError(f"mode must be 'valid', 'same' or 'full', but got {mode!r}")
    signal, kernel = (reshape(x, (1, 1, -1)) for x in (a, conjugate(v)))
    return ravel(conv_general_dilated(signal, kernel, (1,), [widths[mode]]))


def convolve(a: ArrayLike, v: ArrayLike, mode: str = "full", *, precision: Any = None) -> Array:
    """The convolution of two vectors. The mode is "valid", "same" or "full"."""
    a, v = promote_inexact(a, v)
    a, v = (v, a) if a.size < v.size else (a, v)
    return correlate(a, conjugate(flip(v)), mode)
