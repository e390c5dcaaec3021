"""Loops and branches that are compiled as such, whatever their length."""

import builtins
from collections.abc import Callable, Sequence
from typing import Any

from mlir_ad._core import containers as tree, trees
from mlir_ad._core.array import ArrayLike, Tracer, to_operand, type_of
from mlir_ad._core.dispatch import ambient_trace
from mlir_ad._core.dtypes import promote
from mlir_ad._core.staging import Closure, label_of, stage
from mlir_ad._ir.sizes import is_dynamic, larger, shapes_may_agree
from mlir_ad._ir.types import BOOL, INT64, UINT64, ArrayType
from mlir_ad._numpy.creation import asarray
from mlir_ad._numpy.joining import concatenate
from mlir_ad._primitives import control
from mlir_ad._primitives.arguments import promote_args
from mlir_ad._primitives.elementwise import convert
from mlir_ad._primitives.integers import adopt, clamp
from mlir_ad._transforms.batching import vmap
from mlir_ad._transforms.scan import (
    STEP_TYPE,
    Carry,
    check_checkpoint,
    length_of,
    runs_in_python,
    scan,
)

_MISSING: Any = ...


def map(f: Callable[[Any], Any], xs: Any, *, batch_size: int | None = None) -> Any:
    """Applies `f` along the first axis in a loop, to `batch_size` elements at a time."""
    if batch_size is None:
        return scan(lambda _, x: (None, f(x)), None, xs)[1]
    if batch_size < 1:
        raise ValueError(f"batch_size must be positive, but is {batch_size}")
    xs = tree.map(asarray, xs)
    length = length_of(tree.leaves(xs), None)
    batches = length // batch_size
    whole = batches * batch_size
    if batches == 0:
        return vmap(f)(xs)
    stacked = tree.map(lambda x: x[:whole].reshape(batches, batch_size, *x.shape[1:]), xs)
    results = tree.map(lambda y: y.reshape(whole, *y.shape[2:]), map(vmap(f), stacked))
    if whole == length:
        return results
    rest = vmap(f)(tree.map(lambda x: x[whole:], xs))
    return tree.map(lambda *parts: concatenate(parts), results, rest)


def _scalar(what: str, x: ArrayLike, kinds: str) -> Any:
    x = to_operand(x)
    if x.ndim or x.dtype.kind not in kinds:
        wanted = {"b": "a bool", "iu": "an integer"}.get(kinds, "a number")
        raise TypeError(f"{what} must be {wanted} of rank 0, but is {type_of(x)}")
    return x


def fori_loop(
    lower: ArrayLike,
    upper: ArrayLike,
    body_fun: Callable[[Any, Any], Any],
    init_val: Any,
    *,
    unroll: int | bool | None = None,
    checkpoint: str | None = None,
) -> Any:
    """Runs `value = body_fun(i, value)` for `i` in `range(lower, upper)`.

    The bounds may be traced, in reverse mode too. For `checkpoint`, see `scan`.
    """
    check_checkpoint(checkpoint)
    bounds = promote_args(*(_scalar("a bound of fori_loop", x, "iu") for x in (lower, upper)))
    if runs_in_python(*bounds):
        for i in range(*bounds):
            init_val = body_fun(i, trees.as_arguments(init_val))
        return init_val
    dtype, weak = promote(builtins.map(type_of, bounds))
    carry = Carry("fori_loop", init_val)
    starts_at_zero = isinstance(lower, int) and lower == 0

    def body(step: Any, *leaves: Any) -> list[Any]:
        i = convert(step, dtype, weak)
        return carry.flatten_next(
            body_fun(i if starts_at_zero else i + bounds[0], carry.rebuild(leaves))
        )

    closure = carry.trace(body, [STEP_TYPE], [])
    # Outside `jit` the count stays an operand, so that another count compiles nothing.
    if ambient_trace.get() and not any(isinstance(x, Tracer) for x in (lower, upper)):
        start, stop = (x if is_dynamic(x) else int(x) for x in (lower, upper))
        return carry.rebuild(
            control.scan(closure, larger(stop - start, 0), carry.leaves, [], False, checkpoint)
        )
    count = convert(bounds[1], INT64) - convert(bounds[0], INT64)
    return carry.rebuild(control.repeat(closure, count, carry.leaves, checkpoint))


def while_loop(
    cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Any
) -> Any:
    """Runs `value = body_fun(value)` while `cond_fun(value)`. It has both modes of derivative."""
    if runs_in_python():
        # Under `vmap` the condition can be without a value, and the rest of the loop is traced.
        while runs_in_python(proceed := cond_fun(init_val := trees.as_arguments(init_val))):
            if not proceed:
                return init_val
            init_val = body_fun(init_val)
    carry = Carry("while_loop", init_val)
    body = carry.trace(lambda *leaves: carry.flatten_next(body_fun(carry.rebuild(leaves))), [], [])
    test, _ = stage(
        "while_loop",
        lambda *leaves: _scalar(
            "the condition of while_loop", cond_fun(carry.rebuild(leaves)), "b"
        ),
        carry.types,
    )
    return carry.rebuild(control.while_loop(test, body, carry.leaves))


def _branch(name: str, selector: Any, branches: Sequence[Callable[..., Any]], operands: Any) -> Any:
    if not branches or not all(builtins.map(callable, branches)):
        raise TypeError(f"the branches of {name} must be functions, and at least one")
    if runs_in_python(selector):
        return branches[min(max(int(selector), 0), len(branches) - 1)](
            *trees.as_arguments(operands)
        )
    leaves, structure = trees.flatten_operands(operands)
    types = [*builtins.map(type_of, leaves)]
    traced = [
        stage(name, lambda *xs, f=f: f(*trees.unflatten(structure, xs)), types) for f in branches
    ]
    closures, structures = zip(*traced, strict=True)
    results = [closure.function.result_types for closure in closures]
    for branch, other, other_types in zip(branches, structures, results, strict=True):
        if other != structures[0] or not all(
            shapes_may_agree(a.shape, b.shape)
            and (
                a.dtype == b.dtype
                or (promote([a, b])[0] == (b if a.weak else a).dtype and (a.weak or b.weak))
            )
            for a, b in zip(results[0], other_types, strict=True)
        ):
            raise TypeError(
                f"the branches of {name} must return the same structure, shapes and dtypes, but "
                f"{label_of(branches[0])} returns {trees.unflatten(structures[0], results[0])} and "
                f"{label_of(branch)} returns {trees.unflatten(other, other_types)}"
            )
    common = [promote(each) for each in zip(*results, strict=True)]
    fitted = [_with_dtypes(name, closure, types, common) for closure in closures]
    return trees.unflatten(structures[0], control.switch(selector, fitted, leaves))


def _with_dtypes(
    name: str, closure: Closure, types: Sequence[ArrayType], dtypes: Sequence[Any]
) -> Closure:
    if [type.dtype for type in closure.function.result_types] == [dtype for dtype, _ in dtypes]:
        return closure

    def converted(*leaves: Any) -> list[Any]:
        return [adopt(x, *to) for x, to in zip(control.call(closure, *leaves), dtypes, strict=True)]

    return stage(name, converted, types)[0]


def cond(
    pred: ArrayLike,
    true_fun: Callable[..., Any],
    false_fun: Callable[..., Any],
    *operands: Any,
    operand: Any = _MISSING,
) -> Any:
    """Runs one of two functions on the operands. Both are traced."""
    selector = convert(_scalar("the condition of cond", pred, "biuf"), BOOL)
    return _branch(
        "cond", selector, [false_fun, true_fun], operands if operand is _MISSING else (operand,)
    )


def switch(index: ArrayLike, branches: Sequence[Callable[..., Any]], *operands: Any) -> Any:
    """Runs `branches[index]` on the operands. The index is clamped into range."""
    index, branches = _scalar("the index of switch", index, "iu"), list(branches)
    if index.dtype == UINT64:
        index = clamp(index, None, len(branches))  # The largest would turn negative as an index.
    return _branch("switch", index, branches, operands)
