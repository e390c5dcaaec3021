"""Calls, loops and branches over traced functions."""

import itertools
from collections.abc import Sequence
from typing import Any

from mlir_ad._core.dispatch import Primitive, bind
from mlir_ad._core.staging import Closure
from mlir_ad._ir import scalar
from mlir_ad._ir.builder import Builder, Value, names, types
from mlir_ad._ir.function import Function
from mlir_ad._ir.sizes import Shape, Size, is_at_least, is_empty
from mlir_ad._ir.structured import from_scalar
from mlir_ad._ir.types import INT64, ArrayType, quote


def _emit_call(b: Builder, operands: Sequence[Value], _: Shape, function: Function) -> list[Value]:
    return b.inline(function, operands)


def call_primitive(function: Function) -> Primitive:
    return Primitive(function.label, _emit_call, (function,), takes_any_size=False)


def call(closure: Closure, *operands: Any) -> list[Any]:
    return bind(call_primitive(closure.function), *operands, *closure.captures)


def _yield(b: Builder, op: str, values: Sequence[Value], wanted: Sequence[ArrayType]) -> None:
    values = [b.cast(value, type) for value, type in zip(values, wanted, strict=True)]
    b.statement(f"{op} {names(values)} : {types(values)}" if values else op)


def _bindings(arguments: Sequence[Value], initial: Sequence[Value]) -> str:
    return ", ".join(f"{a.name} = {x.name}" for a, x in zip(arguments, initial, strict=True))


def _row(b: Builder, stack: Value, index: str) -> str:
    rest = stack.type.shape[1:]
    offsets, strides = b.mixed([index, *[0] * len(rest)]), [1] * (1 + len(rest))
    return f"{stack.name}{offsets} {b.mixed([1, *rest])} {strides}"


def _read_row(b: Builder, stack: Value, index: str) -> Value:
    type = stack.type.with_shape(stack.type.shape[1:])
    # MLIR has no valid slice of an empty tensor.
    if is_empty(stack.type.shape):
        return b.empty(type)
    text = f"tensor.extract_slice {_row(b, stack, index)}"
    return b.op(f"{text} : {stack.type.mlir} to {type.mlir}", type)


def _write_row(b: Builder, stack: Value, index: str, row: Value) -> Value:
    if is_empty(stack.type.shape):
        return stack
    text = f"tensor.insert_slice {row.name} into {_row(b, stack, index)}"
    return b.op(f"{text} : {row.type.mlir} into {stack.type.mlir}", stack.type)


def _emit_scan(
    b: Builder,
    operands: Sequence[Value],
    sizes: Shape,
    body: Function,
    carry_count: int,
    sequence_count: int,
    reverse: bool,
    checkpoint: str | None,
) -> list[Value]:
    if sizes:
        steps = scalar.size(b, sizes[0])
    else:
        steps, operands = scalar.extract(b, operands[0]).to_index(), operands[1:]
    sequences = operands[carry_count : carry_count + sequence_count]
    captures = operands[carry_count + sequence_count :]
    initial = [*map(b.cast, operands[:carry_count], body.argument_types[1:])]
    initial += [b.empty(t.with_shape((*sizes, *t.shape))) for t in body.result_types[carry_count:]]
    state = [Value(b.fresh_name(), x.type) for x in initial]
    counter = scalar.Scalar(b, b.fresh_name(), INT64, "index")
    with b.region() as lines:
        step = steps - 1 - counter if reverse else counter
        rows = [_read_row(b, stack, step.name) for stack in sequences]
        results = b.inline(body, [from_scalar(b, step), *state[:carry_count], *rows, *captures])
        for i, stack in enumerate(state[carry_count:], carry_count):
            results[i] = _write_row(b, stack, step.name, results[i])
        _yield(b, "scf.yield", results, [x.type for x in state])
    carried = f" iter_args({_bindings(state, initial)}) -> ({types(state)})" if state else ""
    header = f"scf.for {counter.name} = {b.index(0)} to {steps.name} step {b.index(1)}{carried}"
    end = f"}} {{ad.checkpoint = {quote(checkpoint)}}}" if checkpoint else "}"
    return b.multi_op("\n".join([f"{header} {{", *lines, end]), [x.type for x in state])


def scan(
    body: Closure,
    length: Size,
    carry: Sequence[Any],
    sequences: Sequence[Any],
    reverse: bool,
    checkpoint: str | None,
) -> list[Any]:
    """`body(step, *carry, *rows)` returns the next carry, then rows of the outputs."""
    parameters = body.function, len(carry), len(sequences), reverse, checkpoint
    primitive = Primitive("scan", _emit_scan, parameters, (length,), False)
    return bind(primitive, *carry, *sequences, *body.captures)


def repeat(body: Closure, count: Any, carry: Sequence[Any], checkpoint: str | None) -> list[Any]:
    """A scan with nothing but a carry, whose count is an array."""
    primitive = Primitive(
        "fori_loop", _emit_scan, (body.function, len(carry), 0, False, checkpoint), (), False
    )
    return bind(primitive, count, *carry, *body.captures)


def _emit_while(
    b: Builder, operands: Sequence[Value], _: Shape, test: Function, body: Function
) -> list[Value]:
    carry_types = body.argument_types[: len(body.result_types)]
    count, split = len(carry_types), len(test.argument_types)
    initial = [*map(b.cast, operands, carry_types)]
    before, after = ([Value(b.fresh_name(), type) for type in carry_types] for _ in range(2))
    with b.region() as test_lines:
        proceed = scalar.extract(b, b.inline(test, [*before, *operands[count:split]])[0])
        _yield(b, f"scf.condition({proceed.name})", before, carry_types)
    with b.region() as body_lines:
        _yield(b, "scf.yield", b.inline(body, [*after, *operands[split:]]), carry_types)
    block = ", ".join(f"{x.name}: {x.type.mlir} {b.location}" for x in after)
    header = f"scf.while ({_bindings(before, initial)}) : ({types(before)}) -> ({types(after)}) {{"
    text = "\n".join([header, *test_lines, f"}} do {{\n^bb0({block}):", *body_lines, "}"])
    return b.multi_op(text, carry_types)


def while_loop(test: Closure, body: Closure, carry: Sequence[Any]) -> list[Any]:
    primitive = Primitive("while_loop", _emit_while, (test.function, body.function), (), False)
    return bind(primitive, *carry, *test.captures, *body.captures)


def _emit_switch(
    b: Builder, operands: Sequence[Value], _: Shape, shared: int, *branches: Function
) -> list[Value]:
    selector, arguments, captures = (
        operands[0],
        operands[1 : 1 + shared],
        iter(operands[1 + shared :]),
    )
    result_types = [
        each[0]._replace(weak=all(type.weak for type in each))
        for each in zip(*(branch.result_types for branch in branches), strict=True)
    ]
    regions = []
    for branch in branches:
        own = itertools.islice(captures, len(branch.argument_types) - shared)
        with b.region() as lines:
            _yield(b, "scf.yield", b.inline(branch, [*arguments, *own]), result_types)
        regions.append("\n".join(["{", *lines, "}"]))
    returned = ", ".join(type.mlir for type in result_types)
    choice = scalar.extract(b, selector)
    if choice.kind == "b":
        text = f"scf.if {choice.name} -> ({returned}) {regions[1]} else {regions[0]}"
    else:
        index = choice.to_index().maximum(0)
        cases = " ".join(f"case {i} {region}" for i, region in enumerate(regions[:-1]))
        arrow = f" -> {returned}" if returned else ""
        text = f"scf.index_switch {index.name}{arrow} {cases} default {regions[-1]}"
    return b.multi_op(text, result_types)


def switch(selector: Any, branches: Sequence[Closure], arguments: Sequence[Any]) -> list[Any]:
    """The selector is a bool for two branches, or an integer that is clamped into range."""
    parameters = len(arguments), *(branch.function for branch in branches)
    captures = (x for branch in branches for x in branch.captures)
    return bind(
        Primitive("cond", _emit_switch, parameters, (), False), selector, *arguments, *captures
    )


def _emit_require(b: Builder, operands: Sequence[Value], _: Shape, message: str) -> list[Value]:
    b.statement(f"cf.assert {scalar.extract(b, operands[0]).name}, {quote(message)}")
    return []


def require(condition: Any, message: str) -> None:
    """Raises `AssertionError` when the program runs, unless the condition holds."""
    bind(Primitive("require", _emit_require, (message,)), condition)


def _emit_require_size(b: Builder, _: Sequence[Value], sizes: Shape, message: str) -> list[Value]:
    b.statement(f"cf.assert {(scalar.size(b, sizes[0]) >= 0).name}, {quote(message)}")
    return []


def require_at_least(size: Size, least: Size, message: str) -> None:
    """As `require`, for a dynamic size that is not known to be large enough."""
    if not is_at_least(size, least):
        bind(Primitive("require", _emit_require_size, (message,), (size - least,)))
