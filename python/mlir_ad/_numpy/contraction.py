"""Matrix products and their generalizations."""

import functools
from collections.abc import Hashable, Sequence
from typing import Any

import opt_einsum

from mlir_ad._core.array import Array, ArrayLike, to_operand
from mlir_ad._core.dtypes import canonical_dtype
from mlir_ad._ir.sizes import Shape, Size, is_dynamic, is_one, may_agree
from mlir_ad._ir.types import FLOAT32, kind_of
from mlir_ad._numpy.elementwise import conjugate, multiply
from mlir_ad._numpy.joining import stack, unstack
from mlir_ad._numpy.shaping import expand_dims, ravel, reshape
from mlir_ad._primitives import layout, reduction
from mlir_ad._primitives.arguments import as_axes, promote_args
from mlir_ad._primitives.axes import moveaxis
from mlir_ad._primitives.elementwise import ShapeError, convert

#: A name for each axis of an operand.
Labels = Sequence[Hashable]
#: Stands for a dynamic size in the search for an order of contraction.
_TYPICAL_SIZE = 128


def _sizes(name: str, operands: Sequence[Any], labels: Sequence[Labels]) -> dict[Hashable, Size]:
    sizes: dict[Hashable, Size] = {}
    for x, names in zip(operands, labels, strict=True):
        for label, size in zip(names, x.shape, strict=True):
            known = sizes.setdefault(label, size)
            if not (is_one(known) or is_one(size) or may_agree(known, size)):
                shapes = " and ".join(str(x.shape) for x in operands)
                raise ShapeError(f"{name} got shapes {shapes}, in which {known} meets {size}")
            if is_one(known) or (is_dynamic(known) and not is_dynamic(size) and size != 1):
                sizes[label] = size
    return sizes


def contract(name: str, operands: Sequence[Any], labels: Sequence[Labels], result: Labels) -> Any:
    """Sums the products over the labels that `result` lacks. Axes of size 1 broadcast."""
    sizes = _sizes(name, operands, labels)
    loops = [*result, *(label for label in sizes if label not in result)]
    accesses = [
        tuple(
            "0" if is_one(size) and not is_one(sizes[label]) else loops.index(label)
            for label, size in zip(names, x.shape, strict=True)
        )
        for x, names in zip(operands, labels, strict=True)
    ]
    shape = tuple(sizes[label] for label in result)
    if len(operands) == 1 and len(loops) == len(result):
        return layout.rearrange(name, operands[0], accesses[0], shape)
    return sum_products(name, operands, [*accesses, tuple(range(len(result)))], shape)


def sum_products(name: str, operands: Sequence[Any], accesses: Sequence[Any], shape: Shape) -> Any:
    """Products of 16-bit floats accumulate in float32."""
    dtype = operands[0].dtype
    if kind_of(dtype) == "f" and dtype.itemsize == 2:
        return convert(
            sum_products(name, [convert(x, FLOAT32) for x in operands], accesses, shape), dtype
        )
    return reduction.contract(name, operands, accesses, shape)


def product_operands(arrays: Sequence[ArrayLike], preferred_element_type: Any) -> list[Any]:
    if preferred_element_type is None:
        return promote_args(*arrays)
    return [convert(to_operand(x), canonical_dtype(preferred_element_type)) for x in arrays]


def require_matching(
    name: str, a: Any, b: Any, axes_a: Sequence[int], axes_b: Sequence[int]
) -> None:
    pairs = zip(axes_a, axes_b, strict=False)
    if len(axes_a) != len(axes_b) or not all(may_agree(a.shape[i], b.shape[j]) for i, j in pairs):
        raise ShapeError(
            f"{name} got shapes {a.shape} and {b.shape}, but axes {tuple(axes_a)} of the first "
            f"must match axes {tuple(axes_b)} of the second"
        )


def matmul(
    a: ArrayLike, b: ArrayLike, *, precision: Any = None, preferred_element_type: Any = None
) -> Array:
    """The matrix product, over the last two axes. A vector is a row on the left, else a column."""
    a, b = product_operands([a, b], preferred_element_type)
    if not a.ndim or not b.ndim:
        raise ShapeError(f"matmul takes no scalars, but got shapes {a.shape} and {b.shape}")
    require_matching("matmul", a, b, [a.ndim - 1], [max(b.ndim - 2, 0)])
    rows, columns = ["row"] * (a.ndim > 1), ["column"] * (b.ndim > 1)
    labels: list[Labels] = [
        [*range(2 - a.ndim, 0), *rows, "sum"],
        [*range(2 - b.ndim, 0), "sum", *columns],
    ]
    return contract("matmul", [a, b], labels, [*range(2 - max(a.ndim, b.ndim), 0), *rows, *columns])


def paired_product(
    name: str, a: Any, b: Any, summed: Sequence[Any], batch: Sequence[Any] = ((), ())
) -> Any:
    """Sums over one pair of lists of axes, and runs along the other, which comes first."""
    summed, batch = (
        [as_axes(pair[0], a.ndim), as_axes(pair[1], b.ndim)] for pair in (summed, batch)
    )
    require_matching(name, a, b, *summed)
    require_matching(name, a, b, *batch)
    shared = dict(zip(summed[1] + batch[1], summed[0] + batch[0], strict=True))
    labels = [range(a.ndim), [shared.get(axis, a.ndim + axis) for axis in range(b.ndim)]]
    free = [label for names in labels for label in names if label not in shared.values()]
    return contract(name, [a, b], labels, [*batch[0], *free])


def dot(
    a: ArrayLike, b: ArrayLike, *, precision: Any = None, preferred_element_type: Any = None
) -> Array:
    """Sums over the last axis of `a` and the last but one of `b`."""
    a, b = product_operands([a, b], preferred_element_type)
    if not a.ndim or not b.ndim:
        return multiply(a, b)
    return paired_product("dot", a, b, (-1, max(b.ndim - 2, 0)))


def tensordot(
    a: ArrayLike,
    b: ArrayLike,
    axes: Any = 2,
    *,
    precision: Any = None,
    preferred_element_type: Any = None,
) -> Array:
    """Sums over a pair of lists of axes, or over the last `axes` of `a` and the first of `b`."""
    a, b = product_operands([a, b], preferred_element_type)
    summed = axes if isinstance(axes, Sequence) else (range(-axes, 0), range(axes))
    return paired_product("tensordot", a, b, summed)


def inner(a: ArrayLike, b: ArrayLike, *, precision: Any = None) -> Array:
    """Sums over the last axis of both."""
    a, b = promote_args(a, b)
    return paired_product("inner", a, b, (-1, -1)) if a.ndim and b.ndim else multiply(a, b)


def vdot(a: ArrayLike, b: ArrayLike, *, precision: Any = None) -> Array:
    """The dot product of the flattened arrays, with the first conjugated."""
    return dot(conjugate(ravel(a)), ravel(b))


def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1, precision: Any = None) -> Array:
    """Dot products along one axis, with the first array conjugated and the rest broadcast."""
    a, b = (moveaxis(x, axis, -1) for x in promote_args(conjugate(x1), x2))
    require_matching("vecdot", a, b, [-1], [-1])
    labels = [range(-a.ndim, 0), range(-b.ndim, 0)]
    return contract("vecdot", [a, b], labels, range(-max(a.ndim, b.ndim), -1))


def outer(a: ArrayLike, b: ArrayLike) -> Array:
    """The product of each element of `a` with each of `b`, as a matrix."""
    return multiply(reshape(a, (-1, 1)), ravel(b))


def kron(a: ArrayLike, b: ArrayLike) -> Array:
    """The Kronecker product."""
    a, b = promote_args(a, b)
    rank = max(a.ndim, b.ndim)
    a, b = (expand_dims(x, range(rank - x.ndim)) for x in (a, b))
    blocks = multiply(expand_dims(a, range(1, 2 * rank, 2)), expand_dims(b, range(0, 2 * rank, 2)))
    return reshape(blocks, [m * n for m, n in zip(a.shape, b.shape, strict=True)])


def cross(a: ArrayLike, b: ArrayLike, *, axis: int = -1) -> Array:
    """The cross product of vectors of three elements."""
    u, v = (unstack(x, axis=axis) for x in promote_args(a, b))
    if len(u) != 3 or len(v) != 3:
        raise ShapeError(f"cross takes vectors of 3 elements, but got {len(u)} and {len(v)}")
    return stack([u[i - 2] * v[i - 1] - u[i - 1] * v[i - 2] for i in range(3)], axis)


@functools.lru_cache(maxsize=1024)
def _plan(subscripts: str, optimize: Any, *shapes: Shape) -> tuple[list[str], str, Any]:
    terms = subscripts.partition("->")[0].split(",")
    if len(terms) != len(shapes):
        raise ValueError(f"einsum {subscripts!r} has {len(terms)} operands, but got {len(shapes)}")
    inputs, result, _ = opt_einsum.parser.parse_einsum_input([subscripts, *shapes], shapes=True)
    for term, expanded, shape in zip(terms, inputs.split(","), shapes, strict=True):
        if len(expanded) != len(shape):
            raise ShapeError(f"the subscripts {term!r} of einsum do not fit the shape {shape}")
    if len(set(result)) < len(result):
        raise ValueError(f"the result of einsum {subscripts!r} repeats a subscript")
    path: Any = [tuple(range(len(shapes)))]
    if len(shapes) > 2:
        path, _ = opt_einsum.contract_path(
            f"{inputs}->{result}", *shapes, shapes=True, optimize=optimize
        )
    return inputs.split(","), result, path


def _sum_own_labels(x: Any, term: str, needed: str) -> tuple[Any, str]:
    kept = "".join(label for label in dict.fromkeys(term) if label in needed)
    return (x, term) if set(kept) == set(term) else (contract("einsum", [x], [term], kept), kept)


def einsum(
    *operands: Any,
    optimize: Any = "auto",
    precision: Any = None,
    preferred_element_type: Any = None,
) -> Array:
    """Einstein summation, such as `einsum("...ij,jk->...ik", a, b)`.

    Several operands are contracted in pairs, in the order that `opt_einsum` finds with `optimize`.
    """
    if not isinstance(operands[0], str):
        subscripts, arrays = opt_einsum.parser.convert_interleaved_input(operands)
    else:
        subscripts, arrays = operands[0].replace(" ", ""), operands[1:]
    values = product_operands(arrays, preferred_element_type)
    shapes = (tuple(_TYPICAL_SIZE if is_dynamic(n) else n for n in x.shape) for x in values)
    optimize = "auto" if isinstance(optimize, bool) else optimize
    terms, result, path = _plan(
        subscripts, tuple(optimize) if isinstance(optimize, list) else optimize, *shapes
    )
    _sizes("einsum", values, terms)
    pending = list(zip(values, terms, strict=True))
    for step in path:
        chosen = [pending.pop(position) for position in sorted(step, reverse=True)][::-1]
        later = result + "".join(term for _, term in pending)
        if len(chosen) > 1:
            texts = [term for _, term in chosen]
            chosen = [
                _sum_own_labels(x, term, later + "".join(texts[:i] + texts[i + 1 :]))
                for i, (x, term) in enumerate(chosen)
            ]
        arrays, labels = zip(*chosen, strict=True)
        kept = "".join(label for label in dict.fromkeys("".join(labels)) if label in later)
        kept = kept if pending else result
        pending.append((contract("einsum", arrays, labels, kept), kept))
    return pending[0][0]
