"""Transformed primitives. Each is a request of the `ad` dialect."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from mlir_ad._core.dispatch import Primitive
from mlir_ad._ir.builder import Builder, Value, result_types_of_call
from mlir_ad._ir.function import Function
from mlir_ad._ir.sizes import Shape, is_dynamic, is_static
from mlir_ad._ir.types import ArrayType, is_inexact

Positions = tuple[int, ...]


class TapeType(NamedTuple):
    """Takes the place of an `ArrayType` for the result of `ad.linearize`."""

    function: Function
    wrt: Positions
    shape: Shape = ()
    dtype: None = None
    weak: bool = False

    @property
    def mlir(self) -> str:
        return f"!ad.tape_of<@{self.function.name}, {list(self.wrt)}>"


def inexact_positions(types: Sequence[Any]) -> Positions:
    return tuple(i for i, type in enumerate(types) if is_inexact(type.dtype))


def outline(primitive: Primitive, types: Sequence[ArrayType], location: str) -> Function:
    b = Builder(location)
    return b.finish(primitive.name, primitive.emit(b, [*map(b.add_argument, types)]))


def emit_request(
    b: Builder,
    op: str,
    function: Function,
    operands: Sequence[tuple[str, str]],
    attributes: str,
    result_types: Sequence[Any],
) -> list[Value]:
    """Each operand is a name and a type."""
    passed, types = (", ".join(operand[part] for operand in operands) for part in (0, 1))
    returned = ", ".join(type.mlir for type in result_types)
    text = f"ad.{op} {b.refer(function)}({passed}) {attributes} : ({types}) -> ({returned})"
    return b.multi_op(text, result_types)


def call_operands(b: Builder, function: Function, values: Sequence[Value]) -> list[tuple[str, str]]:
    types = [type.mlir for type in function.argument_types] + ["index"] * len(function.free_sizes)
    return list(zip(b.operands_for(function, values), types, strict=True))


def _seeds(
    b: Builder, values: Sequence[Value], types: Sequence[ArrayType]
) -> list[tuple[str, str]]:
    def fit(value: Value, type: ArrayType) -> Value:
        # A size that is dynamic in the function is checked by the op that uses it.
        pairs = zip(value.type.shape, type.shape, strict=True)
        return b.retype(
            b.cast(value, type.with_shape(n if is_dynamic(m) else m for n, m in pairs)), type
        )

    return [(fit(value, type).name, type.mlir) for value, type in zip(values, types, strict=True)]


def _floats(types: Sequence[ArrayType]) -> list[ArrayType]:
    return [type for type in types if is_inexact(type.dtype)]


def _emit_derivative(
    b: Builder,
    operands: Sequence[Value],
    sizes: Shape,
    mode: str,
    inner: Primitive,
    count: int,
    wrt: Positions,
    outputs: Positions | None,
) -> list[Value]:
    arguments, seeds = operands[:count], operands[count:]
    function = outline(inner._replace(sizes=sizes), [x.type for x in arguments], b.location)
    if outputs is not None:
        function = function.without_effects().keep_results(outputs)
    results = result_types_of_call(function)
    ends = [function.argument_types[i] for i in wrt], _floats(results)
    seed_types, derivative_types = ends if mode == "jvp" else ends[::-1]
    passed = call_operands(b, function, arguments) + _seeds(b, seeds, seed_types)
    values = emit_request(
        b, mode, function, passed, f"wrt {list(wrt)}", [*results, *derivative_types]
    )
    return values if outputs is None else values[len(results) :]


def derivative(
    mode: str, inner: Primitive, count: int, wrt: Positions, outputs: Positions | None = None
) -> Primitive:
    """The "jvp" or "vjp" of `inner`, which takes its `count` operands and then the seeds.

    With `outputs`, only those are differentiated, and the primal's results are left out.
    """
    parameters = mode, inner._replace(sizes=()), count, wrt, outputs
    name = f"{mode}_{inner.name}"
    return Primitive(name, _emit_derivative, parameters, inner.sizes, inner.takes_any_size)


def _emit_linearize(b: Builder, operands: Sequence[Value], _: Shape, tape: TapeType) -> list[Value]:
    function = tape.function
    passed = call_operands(b, function, operands)
    results = [*result_types_of_call(function), tape]
    return emit_request(b, "linearize", function, passed, f"wrt {list(tape.wrt)}", results)


def linearize(tape: TapeType) -> Primitive:
    """Returns the function's results, then its tape."""
    return Primitive("linearize", _emit_linearize, (tape,), (), False)


def _emit_sweep(b: Builder, operands: Sequence[Value], _: Shape, mode: str) -> list[Value]:
    tape: Any = operands[0].type
    function = tape.function
    ends = [function.argument_types[i] for i in tape.wrt], _floats(result_types_of_call(function))
    seed_types, results = ends if mode == "jvp" else ends[::-1]
    passed = [(operands[0].name, tape.mlir), *_seeds(b, operands[1:], seed_types)]
    op = "pushforward" if mode == "jvp" else "pullback"
    return emit_request(b, op, function, passed, f"wrt {list(tape.wrt)}", results)


def sweep(mode: str) -> Primitive:
    """Takes a tape and the seeds of a "jvp" or a "vjp"."""
    return Primitive(mode, _emit_sweep, (mode,), (), False)


def _emit_transpose(
    b: Builder, operands: Sequence[Value], _: Shape, function: Function, count: int
) -> list[Value]:
    linear, others = function.argument_types[:count], function.argument_types[count:]
    passed = _seeds(b, operands[: len(others)], others)
    sizes = [*function.free_sizes, *(n for type in linear for n in type.shape if is_dynamic(n))]
    passed += [(b.index(size), "index") for size in sizes]
    passed += _seeds(b, operands[len(others) :], _floats(function.result_types))
    function = function.without_dead_code()
    return emit_request(b, "transpose", function, passed, f"wrt {list(range(count))}", linear)


def transpose(function: Function, count: int) -> Primitive:
    """`function` is linear in its first `count` arguments. Takes the others, then cotangents."""
    return Primitive("linear_transpose", _emit_transpose, (function, count), (), False)


def _keep_sizes_if_empty(b: Builder, batch: Value) -> Value:
    """`ad.batch` may learn the dynamic sizes of a row from the first one, which may not exist."""
    count, *row = batch.type.shape
    if is_static(row) or (not is_dynamic(count) and count > 0):
        return batch
    is_empty = b.define(f"arith.cmpi eq, {b.index(count)}, {b.index(0)} : index")
    type = batch.type.mlir
    branches = (f"{{ scf.yield {x.name} : {type} }}" for x in (b.empty(batch.type), batch))
    return b.op(f"scf.if {is_empty} -> {type} {' else '.join(branches)}", batch.type)


def _emit_batch(
    b: Builder, operands: Sequence[Value], sizes: Shape, function: Function, axes: Positions
) -> list[Value]:
    passed = []
    for value, type, axis in zip(operands, function.argument_types, axes, strict=True):
        if axis >= 0:
            type = type.with_shape((*type.shape[:axis], *sizes, *type.shape[axis:]))
        passed.append((b.cast(value, type).name, type.mlir))
    passed += [(b.index(size), "index") for size in function.free_sizes]
    results = [type.with_shape((*sizes, *type.shape)) for type in result_types_of_call(function)]
    attributes = f"axes {[*axes, *[-1] * len(function.free_sizes)]}"
    batches = emit_request(b, "batch", function, passed, attributes, results)
    return [_keep_sizes_if_empty(b, x) for x in batches]


def batch(function: Function, axes: Positions, size: Any) -> Primitive:
    """An axis of -1 marks an operand that the whole batch shares."""
    return Primitive("vmap", _emit_batch, (function, axes), (size,), False)
