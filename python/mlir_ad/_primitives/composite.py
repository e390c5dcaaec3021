"""Primitives that are written with array functions, such as those that hold a loop."""

from collections.abc import Callable, Sequence
from typing import Any

from mlir_ad._core.dispatch import Primitive, bind
from mlir_ad._core.staging import stage
from mlir_ad._ir.builder import Builder, Value
from mlir_ad._ir.sizes import Shape


def _emit_composite(
    b: Builder, operands: Sequence[Value], sizes: Shape, fun: Callable[..., Any], *parameters: Any
) -> list[Value]:
    types = [x.type for x in operands]
    closure, _ = stage(fun.__name__, lambda *xs: fun(*xs, *sizes, *parameters), types, embeds=True)
    assert not closure.captures
    return b.inline(closure.function, operands)


def composite(
    name: str, fun: Callable[..., Any], operands: Sequence[Any], *parameters: Any, sizes: Shape = ()
) -> list[Any]:
    """The leaves of `fun(*operands, *sizes, *parameters)`, as one eager kernel for all sizes.

    `fun` must be the same object at each call, and close over no array and no custom rule.
    """
    return bind(Primitive(name, _emit_composite, (fun, *parameters), sizes), *operands)
