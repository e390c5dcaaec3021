"""Writes `linalg` ops."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from mlir_ad._ir import scalar
from mlir_ad._ir.builder import Builder, Value, names, types
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.sizes import Shape, Size, same_size
from mlir_ad._ir.types import ArrayType

#: For each axis of an operand: the number of a loop, or an affine expression over `d0`, `d1`, ...
Access = tuple[int | str, ...]
Operands = Sequence[tuple[Value, Access]]


@functools.lru_cache(maxsize=1024)
def _attributes(accesses: tuple[Access, ...], loops: int) -> str:
    dims = ", ".join(f"d{loop}" for loop in range(loops))
    maps = [
        f"affine_map<({dims}) -> ({', '.join(a if isinstance(a, str) else f'd{a}' for a in axes)})>"
        for axes in accesses
    ]
    kinds = ['"parallel"' if loop in accesses[-1] else '"reduction"' for loop in range(loops)]
    return f"{{indexing_maps = [{', '.join(maps)}], iterator_types = [{', '.join(kinds)}]}}"


def _block_argument(b: Builder, value: Value) -> Scalar:
    if value.literal is not None:
        return scalar.constant(b, value.literal, value.type.dtype)
    return Scalar(b, b.fresh_name(), value.type.dtype)


def _require_equal_sizes(b: Builder, operands: Operands) -> None:
    """MLIR takes the sizes that one loop runs over to be equal, and may not check that."""
    extents: dict[int, Size] = {}
    for x, access in operands:
        for loop, size in zip(access, x.type.shape, strict=True):
            if isinstance(loop, int) and not same_size(size, extents.setdefault(loop, size)):
                message = f"an axis of size {size} meets one of size {extents[loop]}"
                b.require_equal(b.index(size), b.index(extents[loop]), message)


def _generic(
    b: Builder,
    inputs: Operands,
    outputs: Operands,
    loops: int,
    arguments: Sequence[Scalar],
    lines: list[str],
    yielded: Sequence[Scalar],
) -> list[Value]:
    _require_equal_sizes(b, [*inputs, *outputs])
    kept = [i for i, (value, _) in enumerate(inputs) if value.literal is None]
    ins, outs = [inputs[i][0] for i in kept], [value for value, _ in outputs]
    accesses = (*(inputs[i][1] for i in kept), *(access for _, access in outputs))
    block = [*(arguments[i] for i in kept), *arguments[len(inputs) :]]
    body = "\n".join(lines)
    return b.multi_op(
        f"linalg.generic {_attributes(accesses, loops)} "
        f"{f'ins({names(ins)} : {types(ins)}) ' if ins else ''}"
        f"outs({names(outs)} : {types(outs)}) {{\n"
        f"^bb0({', '.join(f'{s.name}: {s.type} {b.location}' for s in block)}):\n{body}\n"
        f"linalg.yield {', '.join(s.name for s in yielded)} : "
        f"{', '.join(s.type for s in yielded)} {b.location}\n}} -> ({types(outs)})",
        [value.type for value in outs],
    )


def tabulate(
    b: Builder, shape: Shape, inputs: Operands, body: Callable[..., Any], weak: bool
) -> list[Value]:
    """Tensors of `shape` whose elements `body` computes, as one scalar or a tuple of them."""
    with b.region() as lines:
        arguments = [_block_argument(b, value) for value, _ in inputs]
        result = body(*arguments)
    yielded = result if isinstance(result, tuple) else (result,)
    everywhere = tuple(range(len(shape)))
    outputs = [
        (b.empty(ArrayType(shape, s.dtype, weak and s.kind != "b")), everywhere) for s in yielded
    ]
    arguments += [Scalar(b, b.fresh_name(), s.dtype) for s in yielded]
    return _generic(b, inputs, outputs, len(shape), arguments, lines, yielded)


def accumulate(
    b: Builder, loops: int, inputs: Operands, output: tuple[Value, Access], body: Callable[..., Any]
) -> Value:
    """Updates `output` with `body(*inputs, output)`. The loops that it does not use are reduced."""
    with b.region() as lines:
        arguments = [_block_argument(b, value) for value, _ in (*inputs, output)]
        result = body(*arguments)
    return _generic(b, inputs, [output], loops, arguments, lines, [result])[0]


def fill(b: Builder, type: ArrayType, value: Any) -> Value:
    """A tensor that holds a number or a `Scalar` everywhere."""
    element = value if isinstance(value, Scalar) else scalar.constant(b, value, type.dtype)
    text = f"linalg.fill ins({element.name} : {element.type}) outs({b.empty(type).name} : "
    return b.op(f"{text}{type.mlir}) -> {type.mlir}", type)


def from_scalar(b: Builder, element: Scalar, weak: bool = False) -> Value:
    type = ArrayType((), element.dtype, weak)
    return b.op(f"tensor.from_elements {element.astype(type.dtype).name} : {type.mlir}", type)
