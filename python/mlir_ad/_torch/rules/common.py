"""What the rules of several families need."""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlir_ad._core.array import Tracer
from mlir_ad._ir.sizes import Shape, is_dynamic
from mlir_ad._ir.types import FLOAT32, INT64, DType, kind_of
from mlir_ad._primitives import control, elementwise, layout
from mlir_ad._torch import storage_order
from mlir_ad._torch.storage_order import pointwise
from mlir_ad._torch.table import Cost, Site, rule


def is_array(x: Any) -> bool:
    return isinstance(x, Tracer | np.ndarray)


def widened(dtype: DType) -> DType:
    """The type that PyTorch computes in."""
    return FLOAT32 if kind_of(dtype) == "f" and dtype.itemsize == 2 else dtype


def as_array(x: Any, dtype: DType) -> Any:
    """An array, a number or a dynamic size, as an array of `dtype`."""
    if is_dynamic(x):
        x = elementwise.size_as_array(x)
    if is_array(x):
        return storage_order.convert(x, dtype)
    with np.errstate(all="ignore"):
        return np.array(x).astype(dtype)


def apply(formula: Callable[..., Any], x: Any, *others: Any) -> Any:
    """Applies a function of scalars. `others` get the type of `x`, and may be numbers."""
    return pointwise(formula, x, *(as_array(other, x.dtype) for other in others))


def where(condition: Any, x: Any, other: Any) -> Any:
    """`x` is an array, and gives the type and the order of storage."""
    return pointwise(lambda a, b, c: c.select(a, b), x, as_array(other, x.dtype), condition)


def axis_of(dim: int, x: Any) -> int:
    return dim % max(x.ndim, 1)


def axes_of(dim: Any, x: Any) -> list[int]:
    """None and an empty list stand for all axes."""
    dims = [dim] if isinstance(dim, int) else dim or range(x.ndim)
    return sorted(d % x.ndim for d in dims) if x.ndim else []


def with_size(shape: Shape, axis: int, size: Any) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def positions(x: Any, axis: int, dtype: DType = INT64) -> Any:
    """The numbers of the elements along an axis, in a shape that broadcasts with `x`."""
    numbers = elementwise.iota((x.shape[axis],), 0, dtype)
    return layout.reshape(numbers, with_size((1,) * x.ndim, axis, x.shape[axis]))


def mean(x: Any, axes: Sequence[int]) -> Any:
    total = storage_order.reduce("sum", x, axes)
    return apply(lambda a, n: a / n, total, math.prod(x.shape[axis] for axis in axes))


def require(site: Site, conditions: Any, message: str) -> None:
    """Fails the forward pass unless all hold."""
    if not site.translator.is_backward:
        holds = storage_order.reduce("min", conditions, range(conditions.ndim), keepdim=False)
        control.require(holds, message)


def require_in_range(site: Site, index: Any, low: Any, size: Any) -> None:
    """Our reads and writes would clamp the index."""
    is_inside = apply(lambda i, a, b: (i >= a) & (i < b), as_array(index, INT64), low, size)
    require(site, is_inside, f"index out of range in {site.step.name}")


def scalar_rule(
    names: str, linear_in: str = ""
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Enters a function of scalars, which gets each argument in the type of the result."""

    def enter(formula: Callable[..., Any]) -> Callable[..., Any]:
        parameters = inspect.signature(formula).parameters

        def emit(site: Site, **arguments: Any) -> Any:
            given = {name: x for name, x in arguments.items() if x is not None}
            dtypes = [x.dtype for x in given.values() if is_array(x) and x.dtype.kind == "c"]
            dtype = widened(site.result.dtype)
            dtype = functools.reduce(np.promote_types, dtypes[:1] * (dtype.kind != "c"), dtype)
            operands = (as_array(x, dtype) for x in given.values())
            return pointwise(lambda *xs: formula(**dict(zip(given, xs, strict=True))), *operands)

        site = inspect.Parameter("site", inspect.Parameter.POSITIONAL_ONLY)
        emit.__signature__ = inspect.Signature([site, *parameters.values()])  # type: ignore[attr-defined]
        rule(names, Cost.CHEAP, linear_in)(emit)
        return formula

    return enter
