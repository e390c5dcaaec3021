"""Sizes that are known only at run time, as polynomials over non-negative atoms."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from mlir_ad._ir import array_functions
from mlir_ad._ir.errors import DynamicSizeError

# Sizes are annotated loosely: nearly all code treats a `DynamicSize` as the int that it stands for.
Size = Any
Shape = tuple[Size, ...]

_serials = itertools.count()


@dataclass(frozen=True, eq=False)
class Symbol:
    """The size of some axis."""

    name: str
    serial: int = field(default_factory=_serials.__next__)

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Derived:
    """`max(operand, 0) // divisor`, with the operand as the terms of a polynomial."""

    terms: Terms
    divisor: int

    def __repr__(self) -> str:
        return f"(max({DynamicSize(self.terms)}, 0) // {self.divisor})"


Atom = Symbol | Derived
Terms = tuple[tuple[tuple[Atom, ...], int], ...]


def _order(atom: Atom) -> tuple[Any, ...]:
    if isinstance(atom, Symbol):
        return (0, atom.serial)
    return (1, atom.divisor, [([*map(_order, atoms)], factor) for atoms, factor in atom.terms])


def _terms(size: Size) -> Terms:
    return size.terms if isinstance(size, DynamicSize) else (((), operator.index(size)),)


def _collect(terms: Sequence[tuple[tuple[Atom, ...], int]]) -> Size:
    sums: dict[tuple[Atom, ...], int] = {}
    for atoms, factor in terms:
        product = tuple(sorted(atoms, key=_order))
        sums[product] = sums.get(product, 0) + factor
    kept = sorted(((a, f) for a, f in sums.items() if f), key=lambda t: [*map(_order, t[0])])
    return DynamicSize(tuple(kept)) if any(a for a, _ in kept) else sums.get((), 0)


def _is_size(value: Any) -> bool:
    return isinstance(value, int | np.integer | DynamicSize)


def _is_numeric(value: Any) -> bool:
    return isinstance(value, float | complex) or hasattr(value, "__array__")


def _as_array(name: str, reflected: bool = False) -> Callable[[DynamicSize, Any], Any]:
    """An operator that treats the size as a weakly typed integer array."""

    def method(self: DynamicSize, other: Any) -> Any:
        return array_functions.numpy[name](*((other, self) if reflected else (self, other)))

    return method


class DynamicSize:
    """Stands for an int in a shape. A comparison that depends on its value raises."""

    __slots__ = ("terms",)
    __array_ufunc__ = None

    def __init__(self, terms: Terms) -> None:
        self.terms = terms

    @property
    def symbol(self) -> Symbol | None:
        """The symbol that this size is, if it is no more than that."""
        match self.terms:
            case (((Symbol() as symbol,), 1),):
                return symbol
        return None

    def __add__(self, other: Any) -> Any:
        if not _is_size(other):
            return _as_array("add")(self, other)
        return _collect(self.terms + _terms(other))

    def __mul__(self, other: Any) -> Any:
        if not _is_size(other):
            return _as_array("multiply")(self, other)
        return _collect([(a + b, f * g) for a, f in self.terms for b, g in _terms(other)])

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        if not _is_size(other):
            return _as_array("subtract")(self, other)
        return _collect([*self.terms, *((atoms, -factor) for atoms, factor in _terms(other))])

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __floordiv__(self, other: Any) -> Any:
        if not _is_size(other):
            return _as_array("floor_divide")(self, other)
        if (quotient := _divide_exactly(self.terms, _terms(other))) is not None:
            return quotient
        if isinstance(other, DynamicSize) or other < 0 or not is_at_least(self, 0):
            return _as_array("floor_divide")(self, other)
        return DynamicSize((((Derived(self.terms, int(other)),), 1),))

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    __radd__ = __add__
    __rmul__ = __mul__
    __rfloordiv__ = _as_array("floor_divide", reflected=True)
    __rmod__ = _as_array("remainder", reflected=True)
    __truediv__ = _as_array("divide")
    __rtruediv__ = _as_array("divide", reflected=True)
    __pow__ = _as_array("power")
    __rpow__ = _as_array("power", reflected=True)

    def __eq__(self, other: object) -> Any:
        if not _is_size(other):
            return _as_array("equal")(self, other) if _is_numeric(other) else NotImplemented
        if same_size(self, other):
            return True
        return False if not may_agree(self, other) else self._refuse(f"whether it equals {other}")

    def __ne__(self, other: object) -> Any:
        if not _is_size(other):
            return _as_array("not_equal")(self, other) if _is_numeric(other) else NotImplemented
        return not self == other

    def __ge__(self, other: Any) -> Any:
        if not _is_size(other):
            return _as_array("greater_equal")(self, other)
        if is_at_least(self, other):
            return True
        return (
            False if is_at_least(other, self + 1) else self._refuse(f"how it compares to {other}")
        )

    def __gt__(self, other: Any) -> Any:
        return self - 1 >= other if _is_size(other) else _as_array("greater")(self, other)

    def __lt__(self, other: Any) -> Any:
        return not self >= other if _is_size(other) else _as_array("less")(self, other)

    def __le__(self, other: Any) -> Any:
        return not self > other if _is_size(other) else _as_array("less_equal")(self, other)

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        self._refuse("its value")

    def __hash__(self) -> int:
        # Any hash would make a lookup miss the integer that this size turns out to be.
        self._refuse("its place in a dict or a set")

    def __repr__(self) -> str:
        return " + ".join(
            "*".join(map(repr, atoms if factor == 1 and atoms else (factor, *atoms)))
            for atoms, factor in reversed(self.terms)
        )

    def _refuse(self, what: str) -> NoReturn:
        raise DynamicSizeError(
            f"the size {self} is dynamic, so {what} is unknown while tracing. "
            "Leave this axis out of `dynamic_axes`, or compute with the size as an array."
        )


def _divide_exactly(dividend: Terms, divisor: Terms) -> Size | None:
    if dividend == divisor:
        return 1
    if len(divisor) > 1:
        # Only a multiple by one term is looked for, which is what `reshape` needs.
        guess = _divide_exactly(dividend[-1:], divisor[-1:])
        fits = guess is not None and _terms(guess * DynamicSize(divisor)) == dividend
        return guess if fits else None
    ((removed, denominator),) = divisor
    quotient = []
    for atoms, factor in dividend:
        rest = list(atoms)
        for atom in removed:
            if atom not in rest:
                return None
            rest.remove(atom)
        if factor % denominator:
            return None
        quotient.append((tuple(rest), factor // denominator))
    return _collect(quotient)


def new_size(name: str = "?") -> DynamicSize:
    return DynamicSize((((Symbol(name),), 1),))


def is_dynamic(size: Size) -> bool:
    return type(size) is DynamicSize


def as_key(value: Any) -> Any:
    """A size, or a tuple that may hold sizes, in a form that can be hashed."""
    if type(value) is tuple:
        return tuple(map(as_key, value))
    return (DynamicSize, value.terms) if type(value) is DynamicSize else value


def is_static(shape: Sequence[Size]) -> bool:
    return DynamicSize not in map(type, shape)


def is_one(size: Size) -> bool:
    return type(size) is not DynamicSize and size == 1


def is_empty(shape: Sequence[Size]) -> bool:
    return any(type(size) is not DynamicSize and size == 0 for size in shape)


def same_size(a: Size, b: Size) -> bool:
    """Whether the sizes are equal in every call."""
    if type(a) is DynamicSize or type(b) is DynamicSize:
        return _terms(a) == _terms(b)
    return bool(a == b)


def same_shape(a: Sequence[Size], b: Sequence[Size]) -> bool:
    return len(a) == len(b) and all(map(same_size, a, b))


def is_at_least(a: Size, b: Size) -> bool:
    """Whether `a >= b` in every call."""
    return all(factor >= 0 for _, factor in _terms(a - b))


def may_agree(a: Size, b: Size) -> bool:
    """Whether the sizes can be equal. If they need not be, compiled code checks that they are."""
    if type(a) is DynamicSize or type(b) is DynamicSize:
        return not is_at_least(a, b + 1) and not is_at_least(b, a + 1)
    return bool(a == b)


def shapes_may_agree(a: Sequence[Size], b: Sequence[Size]) -> bool:
    return len(a) == len(b) and all(map(may_agree, a, b))


def larger(a: Size, b: Size) -> Size:
    if is_at_least(a, b):
        return a
    if is_at_least(b, a):
        return b
    # One orientation for both orders, so that equal sizes come out in equal form.
    if _terms(a - b)[-1][1] < 0:
        a, b = b, a
    return b + DynamicSize((((Derived(_terms(a - b), 1),), 1),))


def smaller(a: Size, b: Size) -> Size:
    return a + b - larger(a, b)


def from_end(position: Size, size: Size) -> Size:
    """`position + size` if the position is negative, as in Python's indexing."""
    return position + smaller(larger(-position, 0), 1) * size


def count_steps(span: Size, step: int) -> Size:
    """`len(range(0, span, step))` for a positive step."""
    if step == 1 or not is_dynamic(span) or is_at_least(span, 0):
        return (larger(span, 0) + (step - 1)) // step
    return DynamicSize((((Derived(_terms(span + (step - 1)), step),), 1),))
