"""Arrays whose axes lie in memory in another order than they have for PyTorch.

A transposition emits nothing. Each op works on the array as it is stored, and passes the order on.
So activations keep their channels last from one convolution to the next, and a product reads a
transposed weight in place.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from mlir_ad._core.array import Tracer, type_of
from mlir_ad._core.dispatch import Primitive, bind
from mlir_ad._ir.builder import Builder, Value
from mlir_ad._ir.sizes import Shape, is_empty, is_one, same_shape
from mlir_ad._ir.structured import Access, tabulate
from mlir_ad._primitives import layout, reduction
from mlir_ad._torch.tensors import inverse

Order = tuple[int, ...]


class _Transposed(Tracer):
    """Axis `i` of `stored` is its axis `order[i]`. It is emitted if an op takes it as it is."""

    __slots__ = ("_emitted", "order", "stored")

    def __init__(self, stored: Tracer, order: Order) -> None:
        self.stored, self.order = stored, order
        self._trace, self._location = stored._trace, stored._location
        self._type = stored._type.with_shape(stored.shape[axis] for axis in inverse(order))
        self._emitted: Any = None

    @property
    def _value(self) -> Value:
        if self._emitted is None:
            copy = Primitive("transpose", _emit_map, (_same, (self.order,)), self.shape)
            (self._emitted,) = self._trace.process(copy, [self.stored])
        return self._emitted._value


def _same(element: Any) -> Any:
    return element


def storage_of(x: Any) -> tuple[Any, Order]:
    """The array in memory, and which axis of `x` each of its axes is."""
    return (x.stored, x.order) if isinstance(x, _Transposed) else (x, tuple(range(x.ndim)))


def from_storage(stored: Any, order: Sequence[int]) -> Any:
    return transpose(stored, inverse(order))


def transpose(x: Any, axes: Sequence[int]) -> Any:
    if not isinstance(x, Tracer):
        return x.transpose(axes)
    stored, order = storage_of(x)
    order = tuple(axes.index(axis) for axis in order)
    return stored if order == tuple(range(x.ndim)) else _Transposed(stored, order)


def in_storage(x: Any, function: Callable[[Any, Order], Any]) -> Any:
    """Applies `function(stored, order)`, which keeps every axis in its place."""
    stored, order = storage_of(x)
    return from_storage(function(stored, order), order)


def reshape(x: Any, shape: Shape) -> Any:
    """Keeps the order of storage wherever PyTorch's `view` could."""
    if same_shape(x.shape, shape):
        return x
    stored, order = storage_of(x)
    if stored is x or is_empty(shape):
        return layout.reshape(x, shape)
    sources, targets = ([i for i, n in enumerate(s) if not is_one(n)] for s in (x.shape, shape))
    places = {axis: place for place, axis in enumerate(a for a in order if a in sources)}
    cuts = layout.common_groups(
        tuple(x.shape[i] for i in sources), tuple(shape[i] for i in targets)
    )
    keys: dict[int, int] = {}
    for (start, first), (end, last) in itertools.pairwise(cuts):
        if any(places[b] != places[a] + 1 for a, b in itertools.pairwise(sources[start:end])):
            return layout.reshape(x, shape)
        keys |= dict.fromkeys(targets[first:last], places[sources[start]])
    for axis in range(len(shape)):
        keys.setdefault(axis, keys.get(axis - 1, -1))
    new_order = sorted(range(len(shape)), key=keys.__getitem__)
    return from_storage(layout.reshape(stored, tuple(shape[a] for a in new_order)), new_order)


def _emit_cast(b: Builder, operands: Sequence[Value], shape: Shape) -> list[Value]:
    return [b.cast(x, x.type.with_shape(shape)) for x in operands]


def respell(x: Any, shape: Shape) -> Any:
    """`x` with other formulas for its dynamic sizes. Compiled code checks that they agree."""

    def cast(stored: Any, order: Order) -> Any:
        return bind(Primitive("cast", _emit_cast, (), tuple(shape[a] for a in order)), stored)[0]

    return in_storage(x, cast)


def _emit_map(
    b: Builder,
    operands: Sequence[Value],
    shape: Shape,
    body: Callable[..., Any],
    accesses: tuple[Access, ...],
) -> list[Value]:
    return tabulate(b, shape, [*zip(operands, accesses, strict=True)], body, weak=False)


def common_order(operands: Sequence[Any], rank: int) -> Order:
    """That of the first operand with the most axes."""
    model = max(operands, key=lambda x: sum(not is_one(n) for n in x.shape))
    extra = rank - model.ndim
    return (*range(extra), *(axis + extra for axis in storage_of(model)[1]))


def pointwise(body: Callable[..., Any], *operands: Any, shape: Shape | None = None) -> Any:
    """Applies a function of scalars, with broadcasting."""
    if shape is None:
        columns = itertools.zip_longest(*(x.shape[::-1] for x in operands), fillvalue=1)
        shape = tuple(next((n for n in sizes if not is_one(n)), 1) for sizes in columns)[::-1]
    order = common_order(operands, len(shape))
    arrays, accesses = [], []
    for x in operands:
        stored, own = storage_of(x)
        axes = [axis + len(shape) - x.ndim for axis in own]
        pairs = zip(axes, stored.shape, strict=True)
        arrays.append(stored)
        accesses.append(
            tuple("0" if is_one(n) and not is_one(shape[a]) else order.index(a) for a, n in pairs)
        )
    stored_shape = tuple(shape[axis] for axis in order)
    primitive = Primitive("pointwise", _emit_map, (body, tuple(accesses)), stored_shape)
    return from_storage(bind(primitive, *arrays)[0], order)


def broadcast(x: Any, shape: Shape) -> Any:
    return x if same_shape(x.shape, shape) else pointwise(_same, x, shape=shape)


def convert(x: Any, dtype: Any) -> Any:
    if x.dtype == dtype and not type_of(x).weak:
        return x
    return pointwise(lambda element: element.astype(dtype), x)


def reduce(combiner: str, x: Any, axes: Sequence[int], keepdim: bool = True) -> Any:
    stored, order = storage_of(x)
    kept = [axis for axis in order if axis not in axes]
    total = reduction.reduce(combiner, stored, sorted(map(order.index, axes))) if axes else stored
    if keepdim:
        shape = tuple(1 if axis in axes else x.shape[axis] for axis in order)
        return from_storage(layout.reshape(total, shape), order)
    return from_storage(total, [sorted(kept).index(axis) for axis in kept])


def contract(a: Any, b: Any, terms: str, stored_as: str = "") -> Any:
    """As `einsum`, without broadcasting. `stored_as` orders the result's letters in memory."""
    *labels, result = terms.replace("->", ",").split(",")
    stored_as = stored_as or result
    sizes = dict(zip("".join(labels), (*a.shape, *b.shape), strict=True))
    loops = [*dict.fromkeys(stored_as + "".join(labels))]
    arrays, orders = zip(*map(storage_of, (a, b)), strict=True)
    accesses = [
        tuple(loops.index(letters[axis]) for axis in order)
        for letters, order in zip(labels, orders, strict=True)
    ]
    shape = tuple(sizes[letter] for letter in stored_as)
    total = reduction.contract("product", arrays, [*accesses, tuple(range(len(shape)))], shape)
    return from_storage(total, [*map(result.index, stored_as)])
