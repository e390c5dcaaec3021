"""Scalar values with Python's operators, for the bodies of structured ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mlir_ad._ir.builder import Builder, Value
from mlir_ad._ir.sizes import Size
from mlir_ad._ir.types import (
    BOOL,
    ELEMENT_TYPES,
    FLOAT32,
    INT64,
    UINT64,
    DType,
    format_number,
    kind_of,
    real_dtype,
)


def _binary(**ops: str) -> Callable[[Scalar, Any], Scalar]:
    """An operator, from its op for each group of dtype kinds."""
    by_kind = {kind: op for kinds, op in ops.items() for kind in kinds}
    return lambda self, other: self.apply(by_kind[self.kind], other)


def _reflected(method: Callable[[Scalar, Any], Scalar]) -> Callable[[Scalar, Any], Scalar]:
    return lambda self, other: method(self.like(other), self)


def _as_unsigned(signed: Scalar, unsigned: Scalar) -> tuple[Scalar, Scalar]:
    """Two unsigned integers in the same order as the given ones."""
    is_negative = signed < 0
    first, second = signed.astype(UINT64), unsigned.astype(UINT64)
    return is_negative.select(0, first), is_negative.select(1, second)


def _comparison(floats: str, signed: str, unsigned: str) -> Callable[[Scalar, Any], Scalar]:
    def compare(self: Scalar, other: Any) -> Scalar:
        other = self.like(other)
        if self.kind == "c":
            if signed in ("eq", "ne"):
                return self.apply("complex.eq" if signed == "eq" else "complex.neq", other, to=BOOL)
            tie = self.real.equals(other.real)
            return tie.select(compare(self.imag, other.imag), compare(self.real, other.real))
        if {self.kind, other.kind} == {"i", "u"}:
            self, other = (
                _as_unsigned(self, other) if self.kind == "i" else _as_unsigned(other, self)[::-1]
            )
        predicate = {"f": floats, "i": signed}.get(self.kind, unsigned)
        return self.apply(
            f"arith.cmp{'f' if self.kind == 'f' else 'i'} {predicate},", other, to=BOOL
        )

    return compare


class Scalar:
    """An `index` counts as an int64 with another spelling."""

    __slots__ = ("builder", "dtype", "kind", "name", "type")

    def __init__(self, builder: Builder, name: str, dtype: DType, type: str = "") -> None:
        self.builder = builder
        self.name = name
        self.dtype = dtype
        self.kind = kind_of(dtype)
        self.type = type or ELEMENT_TYPES[dtype]

    def like(self, value: Any) -> Scalar:
        """A number as a constant of this scalar's type. A scalar stays as it is."""
        if isinstance(value, Scalar):
            return value
        return (
            size(self.builder, value)
            if self.type == "index"
            else constant(self.builder, value, self.dtype)
        )

    def apply(self, op: str, *others: Any, to: DType | None = None) -> Scalar:
        operands = ", ".join([self.name, *(self.like(other).name for other in others)])
        name = self.builder.define(f"{op} {operands} : {self.type}")
        if to is None:
            return Scalar(self.builder, name, self.dtype, self.type)
        return Scalar(self.builder, name, to)

    def detached(self) -> Scalar:
        """The same value, with a derivative of 0."""
        return self.apply("ad.stop_gradient")

    def math(self, op: str, *others: Any) -> Scalar:
        return self.apply(f"{'complex' if self.kind == 'c' else 'math'}.{op}", *others)

    __add__ = __radd__ = _binary(b="arith.ori", iu="arith.addi", f="arith.addf", c="complex.add")
    __mul__ = __rmul__ = _binary(b="arith.andi", iu="arith.muli", f="arith.mulf", c="complex.mul")
    __sub__ = _binary(iu="arith.subi", f="arith.subf", c="complex.sub")
    #: Integers round towards zero, in the quotient and the remainder alike.
    __truediv__ = _binary(i="arith.divsi", u="arith.divui", f="arith.divf", c="complex.div")
    __mod__ = _binary(i="arith.remsi", u="arith.remui", f="arith.remf")
    __rsub__ = _reflected(__sub__)
    __rtruediv__ = _reflected(__truediv__)
    __and__ = _binary(biu="arith.andi")
    __or__ = _binary(biu="arith.ori")
    __xor__ = _binary(biu="arith.xori")
    __lshift__ = _binary(iu="arith.shli")
    __rshift__ = _binary(i="arith.shrsi", u="arith.shrui")
    __lt__ = _comparison("olt", "slt", "ult")
    __le__ = _comparison("ole", "sle", "ule")
    __gt__ = _comparison("ogt", "sgt", "ugt")
    __ge__ = _comparison("oge", "sge", "uge")
    equals = _comparison("oeq", "eq", "eq")
    differs = _comparison("une", "ne", "ne")

    def _unless_nan(self, wins: Scalar, other: Scalar) -> Scalar:
        """This if it wins, and else the other. But a NaN always wins."""
        return ((wins & other.equals(other)) | self.differs(self)).select(self, other)

    def maximum(self, other: Any) -> Scalar:
        if self.kind == "c":
            return self._unless_nan(self > other, other)
        ops = {"b": "ori", "i": "maxsi", "u": "maxui", "f": "maximumf"}
        return self.apply(f"arith.{ops[self.kind]}", other)

    def minimum(self, other: Any) -> Scalar:
        if self.kind == "c":
            return self._unless_nan(self < other, other)
        ops = {"b": "andi", "i": "minsi", "u": "minui", "f": "minimumf"}
        return self.apply(f"arith.{ops[self.kind]}", other)

    def __neg__(self) -> Scalar:
        if self.kind in "iu":
            return 0 - self
        return self.apply("arith.negf" if self.kind == "f" else "complex.neg")

    def __invert__(self) -> Scalar:
        return self ^ ~np.zeros((), self.dtype)

    def __abs__(self) -> Scalar:
        if self.kind == "c":
            return self.apply("complex.abs", to=real_dtype(self.dtype))
        if self.kind == "i":
            return self.maximum(-self)
        return self.apply("math.absf") if self.kind == "f" else self

    @property
    def real(self) -> Scalar:
        return self.apply("complex.re", to=real_dtype(self.dtype)) if self.kind == "c" else self

    @property
    def imag(self) -> Scalar:
        if self.kind == "c":
            return self.apply("complex.im", to=real_dtype(self.dtype))
        return self.like(0)

    def with_imag(self, imag: Any) -> Scalar:
        dtype = np.result_type(self.dtype, np.complex64)
        text = f"complex.create {self.name}, {self.like(imag).name} : {ELEMENT_TYPES[dtype]}"
        return Scalar(self.builder, self.builder.define(text), dtype)

    def select(self, if_true: Any, if_false: Any) -> Scalar:
        model = if_true if isinstance(if_true, Scalar) else if_false
        a, b = model.like(if_true), model.like(if_false)
        name = self.builder.define(f"arith.select {self.name}, {a.name}, {b.name} : {a.type}")
        return Scalar(self.builder, name, a.dtype, a.type)

    def cast(self, op: str, dtype: DType, type: str = "") -> Scalar:
        type = type or ELEMENT_TYPES[dtype]
        name = self.name
        if type != self.type:
            name = self.builder.define(f"arith.{op} {name} : {self.type} to {type}")
        return Scalar(self.builder, name, dtype, type)

    def to_index(self) -> Scalar:
        return self.cast("index_cast" if self.kind == "i" else "index_castui", INT64, "index")

    def astype(self, dtype: DType) -> Scalar:
        if self.type == "index":
            return self.cast("index_cast", INT64).astype(dtype)
        if dtype == self.dtype:
            return self
        kind, grows = kind_of(dtype), dtype.itemsize > self.dtype.itemsize
        if kind == "b":
            return self.differs(0)
        if kind == "c":
            return self.real.astype(real_dtype(dtype)).with_imag(
                self.imag.astype(real_dtype(dtype))
            )
        if self.kind == "c":
            return self.real.astype(dtype)
        if self.kind != "f":
            if kind == "f":
                return self.cast("sitofp" if self.kind == "i" else "uitofp", dtype)
            if grows or self.kind == "b":
                return self.cast("extsi" if self.kind == "i" else "extui", dtype)
            return self.cast("trunci", dtype)
        if self.dtype.itemsize == 2 and (kind != "f" or not grows):
            return self.cast("extf", FLOAT32).astype(dtype)
        if kind == "f":
            return self.cast("extf" if grows else "truncf", dtype)
        return self._saturate(dtype)

    def _saturate(self, dtype: DType) -> Scalar:
        """As in JAX, NaN becomes 0 and the rest is clamped. LLVM leaves those cases undefined."""
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        below_top = self < float(high + 1)
        inside = ((self >= float(low)) & below_top).select(self, 0)
        result = inside.cast("fptosi" if dtype.kind == "i" else "fptoui", dtype)
        return (self >= float(high + 1)).select(high, (self < float(low)).select(low, result))


def constant(builder: Builder, value: Any, dtype: DType) -> Scalar:
    type = ELEMENT_TYPES[dtype]
    if dtype.kind == "c":
        part = real_dtype(dtype)
        parts = (
            f"{format_number(v, part)} : {ELEMENT_TYPES[part]}" for v in (value.real, value.imag)
        )
        return Scalar(
            builder, builder.define(f"complex.constant [{', '.join(parts)}] : {type}"), dtype
        )
    name = builder.define(f"arith.constant {format_number(value, dtype)} : {type}")
    return Scalar(builder, name, dtype)


def size(builder: Builder, value: Size) -> Scalar:
    return Scalar(builder, builder.index(value), INT64, "index")


def loop_index(builder: Builder, loop: int) -> Scalar:
    return Scalar(builder, builder.define(f"linalg.index {loop} : index"), INT64, "index")


def extract(builder: Builder, tensor: Value, *position: Scalar) -> Scalar:
    if tensor.literal is not None:
        return constant(builder, tensor.literal, tensor.type.dtype)
    at = ", ".join(index.name for index in position)
    name = builder.define(f"tensor.extract {tensor.name}[{at}] : {tensor.type.mlir}")
    return Scalar(builder, name, tensor.type.dtype)
