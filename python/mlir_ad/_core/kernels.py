"""Runs one primitive at once, compiling it the first time."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from mlir_ad import _native
from mlir_ad._core import options
from mlir_ad._core.array import WeakArray, type_of
from mlir_ad._core.compilation import compile_function
from mlir_ad._core.locations import user_location
from mlir_ad._ir import scalar
from mlir_ad._ir.builder import Builder
from mlir_ad._ir.sizes import Shape, new_size
from mlir_ad._ir.types import INT64, ArrayType

if TYPE_CHECKING:
    from mlir_ad._core.dispatch import Primitive


def run(
    primitive: Primitive, operands: Sequence[Any], settings: options.Options | None = None
) -> list[Any]:
    settings = settings or options.current()
    if primitive.takes_any_size:
        # Sizes of 1 stay static: they decide what is broadcast.
        patterns = [
            (x.dtype, type(x) is WeakArray, *[size == 1 for size in x.shape]) for x in operands
        ]
        ones = tuple([size == 1 for size in primitive.sizes])
        program = _any_size_kernel(primitive._replace(sizes=ones), settings, *patterns)
        operands = [*operands, *[size for size in primitive.sizes if size != 1]]
    else:
        program = _fixed_size_kernel(primitive, settings, *map(type_of, operands))
    try:
        return program(*operands)
    except FloatingPointError as error:
        # Kernels are shared between lines, so most hold no location.
        raise FloatingPointError(f"{user_location()}: in {primitive.name}: {error}") from None


def _open_sizes(ones: Iterable[bool]) -> Shape:
    return tuple(1 if one else new_size("n") for one in ones)


@functools.lru_cache(maxsize=4096)
def _any_size_kernel(
    primitive: Primitive, settings: options.Options, *patterns: tuple[Any, ...]
) -> _native.NativeFunction:
    b = Builder()
    operands = [
        b.add_argument(ArrayType(_open_sizes(ones), dtype, weak and dtype.kind != "b"))
        for dtype, weak, *ones in patterns
    ]
    sizes = _open_sizes(primitive.sizes)
    for size, one in zip(sizes, primitive.sizes, strict=True):
        if not one:
            given = b.add_argument(ArrayType((), INT64))
            b.define_size(size, scalar.extract(b, given).to_index().name)
    results = primitive._replace(sizes=sizes).emit(b, operands)
    return compile_function(b.finish(primitive.name, results), settings)


# These can be whole models, so fewer are kept.
@functools.lru_cache(maxsize=256)
def _fixed_size_kernel(
    primitive: Primitive, settings: options.Options, *types: ArrayType
) -> _native.NativeFunction:
    b = Builder()
    results = primitive.emit(b, [b.add_argument(type) for type in types])
    return compile_function(b.finish(primitive.name, results), settings)


def clear() -> None:
    _any_size_kernel.cache_clear()
    _fixed_size_kernel.cache_clear()
