"""The operations of `jax.lax` that NumPy has no name for."""

import enum
from collections.abc import Callable, Sequence
from typing import Any

from mlir_ad._core import containers as tree
from mlir_ad._core.array import Array, ArrayLike, to_operand
from mlir_ad._ir import formulas
from mlir_ad._ir.sizes import is_at_least
from mlir_ad._numpy import contraction, elementwise as ops, joining, shaping
from mlir_ad._numpy.contraction import paired_product, product_operands
from mlir_ad._numpy.creation import asarray
from mlir_ad._numpy.joining import stack
from mlir_ad._numpy.reductions import accumulate
from mlir_ad._numpy.searching import order_last_axis
from mlir_ad._numpy.shaping import flip
from mlir_ad._numpy.taking import take_along_axis
from mlir_ad._primitives.arguments import promote_inexact, require_kind
from mlir_ad._primitives.axes import moveaxis, transpose as transpose_axes
from mlir_ad._transforms import linearization


class Precision(enum.Enum):
    """Accepted as in JAX. Products always have the full precision of their dtype."""

    DEFAULT = "default"
    HIGH = "high"
    HIGHEST = "highest"


div = ops.elementwise(
    "div",
    "The quotient. That of integers is rounded towards 0.",
    formulas.truncated_divide,
    kinds="iufc",
    arity=2,
)
logistic = ops.elementwise(
    "logistic", "`1 / (1 + exp(-x))`.", formulas.logistic, promote_inexact, "f"
)
erf = ops.elementwise("erf", "The error function.", lambda x: x.math("erf"), promote_inexact, "f")
erfc = ops.elementwise(
    "erfc", "`1 - erf(x)`, accurate for large `x`.", lambda x: x.math("erfc"), promote_inexact, "f"
)


def stop_gradient(x: Any) -> Any:
    """The same tree of arrays, with a derivative of 0."""
    return tree.map(lambda leaf: linearization.stop_gradient(to_operand(leaf)), x)


def select(pred: ArrayLike, on_true: ArrayLike, on_false: ArrayLike) -> Array:
    """Chooses each element by `pred`."""
    return ops.where(pred, on_true, on_false)


def clamp(min: ArrayLike, x: ArrayLike, max: ArrayLike) -> Array:
    """Limits `x` to a range."""
    return ops.clip(x, min, max)


def reshape(
    operand: ArrayLike, new_sizes: Sequence[int], dimensions: Sequence[int] | None = None
) -> Array:
    """The elements in another shape, after the axes are put in the order `dimensions`."""
    x = operand if dimensions is None else transpose_axes(operand, dimensions)
    return shaping.reshape(x, new_sizes)


def concatenate(operands: Sequence[ArrayLike], dimension: int) -> Array:
    """Joins arrays along an axis."""
    return joining.concatenate(operands, dimension)


def dot(
    lhs: ArrayLike, rhs: ArrayLike, precision: Any = None, preferred_element_type: Any = None
) -> Array:
    """The product of vectors or matrices."""
    return contraction.dot(lhs, rhs, preferred_element_type=preferred_element_type)


def dot_general(
    lhs: ArrayLike,
    rhs: ArrayLike,
    dimension_numbers: Sequence[Any],
    precision: Any = None,
    preferred_element_type: Any = None,
) -> Array:
    """A product over `((lhs_summed, rhs_summed), (lhs_batch, rhs_batch))`."""
    a, b = product_operands([lhs, rhs], preferred_element_type)
    return paired_product("dot_general", a, b, *dimension_numbers)


def cumsum(operand: ArrayLike, axis: int = 0, reverse: bool = False) -> Array:
    """The running sum."""
    return accumulate("sum", operand, axis, reverse=reverse)


def cumprod(operand: ArrayLike, axis: int = 0, reverse: bool = False) -> Array:
    """The running product."""
    return accumulate("prod", operand, axis, reverse=reverse)


def cummax(operand: ArrayLike, axis: int = 0, reverse: bool = False) -> Array:
    """The running maximum."""
    return accumulate("max", operand, axis, reverse=reverse)


def cummin(operand: ArrayLike, axis: int = 0, reverse: bool = False) -> Array:
    """The running minimum."""
    return accumulate("min", operand, axis, reverse=reverse)


def top_k(operand: ArrayLike, k: int, *, axis: int = -1) -> tuple[Array, Array]:
    """The `k` largest elements along an axis, largest first, and their indices."""
    x = to_operand(operand)
    if not x.ndim or k < 0 or is_at_least(k - 1, x.shape[axis]):
        raise ValueError(f"cannot take the top {k} along axis {axis} of shape {x.shape}")
    require_kind("top_k", x, "biuf")
    keys = moveaxis(stop_gradient(x), axis, -1)
    indices = moveaxis(order_last_axis(keys, descending=True, first=k), -1, axis)
    return take_along_axis(x, indices, axis, mode="clip"), indices.astype("int32")


def associative_scan(
    fn: Callable[[Any, Any], Any], elems: Any, reverse: bool = False, axis: int = 0
) -> Any:
    """The running results of an associative function, which gets whole batches of elements."""

    def part(items: Any, *bounds: int | None) -> Any:
        return tree.map(lambda x: x[slice(*bounds)], items)

    def interleave(first: Any, even: Any, odd: Any) -> Any:
        count = len(even)
        pairs = stack([odd[:count], even], 1).reshape(2 * count, *even.shape[1:])
        return concatenate([first[:1], pairs, odd[count:]], 0)

    def prefixes(items: Any) -> Any:
        length = len(tree.leaves(items)[0])
        if length < 2:
            return items
        odd = prefixes(fn(part(items, 0, -1, 2), part(items, 1, None, 2)))
        even = fn(part(odd, (length - 1) // 2), part(items, 2, None, 2))
        return tree.map(interleave, items, even, odd)

    def oriented(x: Any) -> Any:
        return flip(x, 0) if reverse else x

    results = prefixes(tree.map(lambda x: oriented(moveaxis(asarray(x), axis, 0)), elems))
    return tree.map(lambda x: moveaxis(oriented(x), 0, axis), results)
