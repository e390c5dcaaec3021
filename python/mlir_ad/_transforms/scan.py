"""`scan`, and what the other loops share with it."""

from collections.abc import Callable, Sequence
from typing import Any

from mlir_ad._core import options, trees
from mlir_ad._core.array import contents_of, type_of
from mlir_ad._core.dispatch import ambient_trace
from mlir_ad._core.dtypes import promote
from mlir_ad._core.staging import Closure, stage
from mlir_ad._ir import array_functions
from mlir_ad._ir.sizes import Size, may_agree, shapes_may_agree
from mlir_ad._ir.types import INT64, ArrayType
from mlir_ad._primitives import control
from mlir_ad._primitives.arguments import as_shape
from mlir_ad._primitives.elementwise import ShapeError
from mlir_ad._primitives.integers import adopt

STEP_TYPE = ArrayType((), INT64, weak=True)


def runs_in_python(*operands: Any) -> bool:
    is_staging = ambient_trace.get() is not None or any(contents_of(x) is None for x in operands)
    return options.current().disable_jit and not is_staging


def check_checkpoint(checkpoint: str | None) -> None:
    if checkpoint not in (None, "sqrt", "log"):
        raise ValueError(f"checkpoint must be None, 'sqrt' or 'log', but got {checkpoint!r}")


class Carry:
    """The state of a loop. A Python scalar in it takes the dtype that the body gives it."""

    def __init__(self, loop: str, initial: Any) -> None:
        self._loop = loop
        self.leaves, self._structure = trees.flatten_operands(initial)

    @property
    def types(self) -> list[ArrayType]:
        return [*map(type_of, self.leaves)]

    def rebuild(self, leaves: Sequence[Any]) -> Any:
        return trees.unflatten(self._structure, leaves[: len(self.leaves)])

    def flatten_next(self, carry: Any) -> list[Any]:
        leaves, structure = trees.flatten_operands(carry)
        if structure != self._structure:
            raise TypeError(
                f"the body of {self._loop} must return a carry like the one that it takes, "
                f"{trees.describe(self._structure)}, but returned {trees.describe(structure)}"
            )
        results = []
        for i, (x, type) in enumerate(zip(leaves, self.types, strict=True)):
            given = type_of(x)
            dtype, weak = promote([given, type])
            fits = (given.dtype == dtype or given.weak) and (type.dtype == dtype or type.weak)
            if not fits or not shapes_may_agree(given.shape, type.shape):
                raise TypeError(
                    f"the carry of {self._loop} must keep its shape and dtype, but leaf {i} goes "
                    f"in as {type} and comes out as {given}. Start it with that shape and dtype."
                )
            results.append(adopt(x, dtype, weak))
        return results

    def trace(
        self, body: Callable[..., Any], before: Sequence[ArrayType], after: Sequence[ArrayType]
    ) -> Closure:
        """Traces `body(*before, *carry, *after)`, until the carry's types settle."""
        while True:
            closure, _ = stage(self._loop, body, [*before, *self.types, *after])
            pairs = list(zip(self.leaves, closure.function.result_types, strict=False))
            if all(type_of(x)[1:] == type[1:] for x, type in pairs):
                return closure
            self.leaves = [adopt(x, type.dtype, type.weak) for x, type in pairs]


def length_of(sequences: Sequence[Any], length: Any) -> Size:
    if any(not x.ndim for x in sequences):
        raise ShapeError("scan runs along the first axis of xs, but got a scalar there")
    lengths = [x.shape[0] for x in sequences] + ([] if length is None else [*as_shape(length)])
    if not lengths:
        raise ValueError("scan needs xs or a length")
    if not all(may_agree(each, lengths[0]) for each in lengths):
        raise ShapeError(f"scan needs one length for all of xs, but got {lengths}")
    for each in lengths[1:]:
        for a, b in ((each, lengths[0]), (lengths[0], each)):
            control.require_at_least(a, b, "scan needs one length for all of xs")
    return lengths[0]


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
    *,
    checkpoint: str | None = None,
) -> tuple[Any, Any]:
    """Runs `carry, y = f(carry, x)` along the first axis of `xs`. Returns the carry and all `y`.

    With `checkpoint`, reverse mode recomputes steps, so that its memory grows as the "sqrt" or the
    "log" of the length. `unroll` is accepted as in JAX, and has no effect.
    """
    check_checkpoint(checkpoint)
    carry = Carry("scan", init)
    sequences, structure = trees.flatten_operands(xs)
    count, steps = len(carry.leaves), length_of(sequences, length)
    output_structure: Any = None

    def body(_: Any, *leaves: Any) -> list[Any]:
        nonlocal output_structure
        result = f(carry.rebuild(leaves), trees.unflatten(structure, leaves[count:]))
        if not isinstance(result, tuple | list) or len(result) != 2:
            got = trees.describe(trees.flatten(result)[1])
            raise TypeError(f"the body of scan must return a pair (carry, y), but returned {got}")
        outputs, output_structure = trees.flatten_operands(result[1])
        return [*carry.flatten_next(result[0]), *outputs]

    if runs_in_python() and steps:
        results = _scan_in_python(
            body, carry.leaves, sequences, range(steps)[:: -1 if reverse else 1]
        )
    else:
        rows = [type_of(x).with_shape(x.shape[1:]) for x in sequences]
        closure = carry.trace(body, [STEP_TYPE], rows)
        results = control.scan(closure, steps, carry.leaves, sequences, reverse, checkpoint)
    return carry.rebuild(results), trees.unflatten(output_structure, results[count:])


def _scan_in_python(body: Any, carry: list[Any], sequences: list[Any], steps: range) -> list[Any]:
    asarray, stack = array_functions.numpy["asarray"], array_functions.numpy["stack"]
    rows = {}
    for step in steps:
        results = body(step, *map(asarray, carry), *(asarray(x[step]) for x in sequences))
        carry, rows[step] = results[: len(carry)], results[len(carry) :]
    return [*carry, *map(stack, zip(*(rows[step] for step in sorted(rows)), strict=True))]
