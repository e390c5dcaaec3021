"""Checks derivatives against finite differences."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlir_ad import tree
from mlir_ad._core.array import to_operand, wrap
from mlir_ad._ir.types import is_inexact
from mlir_ad._transforms.derivatives import jvp, vjp

__all__ = ["check_grads"]

#: For floats of each size in bytes: the step of the differences, and their tolerance.
_DEFAULTS = {2: (1e-1, 1e-1), 4: (1e-2, 2e-3), 8: (1e-5, 1e-5)}


def _floats(values: Any) -> list[np.ndarray]:
    arrays = (np.asarray(x) for x in tree.leaves(values))
    return [x for x in arrays if not x.dtype.names and is_inexact(x.dtype)]


def _inner(a: Any, b: Any) -> float:
    pairs = zip(_floats(a), _floats(b), strict=True)
    return sum(np.sum(x.astype(complex) * y.astype(complex)).real for x, y in pairs)


def check_grads(
    f: Callable[..., Any],
    args: Sequence[Any],
    order: int = 1,
    modes: Sequence[str] = ("fwd", "rev"),
    atol: float | None = None,
    rtol: float | None = None,
    eps: float | None = None,
) -> None:
    """Raises `AssertionError` unless the derivatives of `f` at `args` match central differences.

    It checks every combination of `modes` up to `order`, along fixed random directions. The step
    `eps` and the tolerances default to what suits the narrowest float among the arguments.
    """
    if order < 1 or not modes or not set(modes) <= {"fwd", "rev"}:
        raise ValueError(
            f"expected an order from 1 and modes 'fwd' or 'rev', but got {order} and {modes}"
        )
    args = tree.map(lambda x: wrap(to_operand(x)), tuple(args))
    if not _floats(args):
        raise TypeError("check_grads needs a floating-point argument")
    default_step, tolerance = _DEFAULTS[min(x.real.dtype.itemsize for x in _floats(args))]
    step = default_step if eps is None else eps
    limits: Any = {
        "atol": tolerance if atol is None else atol,
        "rtol": tolerance if rtol is None else rtol,
    }
    rng = np.random.default_rng(0)

    def direction(x: Any) -> Any:
        if not is_inexact(x.dtype):
            return np.zeros(x.shape, x.dtype)
        real, imag = rng.standard_normal((2, *x.shape))
        return np.asarray(real + 1j * imag if x.dtype.kind == "c" else real).astype(x.dtype)

    def check(g: Callable[..., Any], depth: int, name: str) -> None:
        tangents = tree.map(direction, args)
        ahead, behind = (
            _floats(g(*tree.map(lambda x, t, h=h: (x + h * t).astype(x.dtype), args, tangents)))
            for h in (step, -step)
        )
        slopes = [(a - b) / (2 * step) for a, b in zip(ahead, behind, strict=True)]
        if "fwd" in modes:
            for got, slope in zip(_floats(jvp(g, args, tangents)[1]), slopes, strict=True):
                np.testing.assert_allclose(
                    got, slope, equal_nan=False, err_msg=f"the JVP of {name}", **limits
                )
            if depth > 1:
                check(lambda *xs: jvp(g, xs, tangents)[1], depth - 1, f"the JVP of {name}")
        if "rev" in modes:
            output, pullback = vjp(g, *args)
            seeds = tree.map(direction, output)
            pulled, wanted = _inner(pullback(seeds), tangents), _inner(seeds, slopes)
            np.testing.assert_allclose(
                pulled, wanted, equal_nan=False, err_msg=f"the VJP of {name}", **limits
            )
            if depth > 1:
                check(
                    lambda *xs: _without_float0(vjp(g, *xs)[1](seeds)),
                    depth - 1,
                    f"the VJP of {name}",
                )

    check(
        lambda *xs: [x for x in tree.leaves(f(*xs)) if is_inexact(to_operand(x).dtype)],
        order,
        "the function",
    )


def _without_float0(cotangents: Any) -> list[Any]:
    return [x for x in tree.leaves(cotangents) if not x.dtype.names]
