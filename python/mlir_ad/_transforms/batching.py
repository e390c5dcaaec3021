"""`vmap`."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from mlir_ad._core import trees
from mlir_ad._core.array import as_argument, to_operand, type_of
from mlir_ad._core.dispatch import Primitive, bind
from mlir_ad._core.staging import StagingTrace, label_of
from mlir_ad._ir.sizes import Size, may_agree
from mlir_ad._primitives import control, requests
from mlir_ad._primitives.arguments import as_axis, as_shape
from mlir_ad._primitives.axes import broadcast_to, moveaxis, positions
from mlir_ad._primitives.elementwise import ShapeError
from mlir_ad._transforms.derivatives import require_callable


class _BatchTrace(StagingTrace):
    """Takes only what depends on the batch, so that the rest keeps its value and runs once."""

    #: Whether the trace may own values that the whole batch shares, such as a loop's counter.
    may_own_shared = False

    def process(self, primitive: Primitive, operands: Sequence[Any]) -> list[Any]:
        results = super().process(primitive, operands)
        self.may_own_shared |= len(results) > 1
        return results


def _batch_size(label: str, mapped: Sequence[tuple[Any, int]], axis_size: Any) -> Size:
    sizes = [x.shape[axis] for x, axis in mapped] + (
        [] if axis_size is None else [*as_shape(axis_size)]
    )
    if not sizes:
        raise ValueError(f"vmap of {label} needs an array to map over in in_axes, or an axis_size")
    if not all(may_agree(size, sizes[0]) for size in sizes):
        found = ", ".join(f"axis {axis} of {type_of(x)}" for x, axis in mapped)
        raise ShapeError(f"vmap of {label} needs axes of one size, but got sizes {sizes}: {found}")
    return sizes[0]


def _mapped_axis(label: str, x: Any, axis: Any) -> int:
    if not -x.ndim <= operator.index(axis) < x.ndim:
        raise ValueError(f"vmap of {label} cannot map over axis {axis} of an argument {type_of(x)}")
    return axis % x.ndim


def _only_row(rows: Any, problem: str) -> Any:
    first = rows[0]
    control.require(((rows == first) | ((rows != rows) & (first != first))).all(), problem)
    return first


def vmap(
    fun: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, *, axis_size: int | None = None
) -> Callable[..., Any]:
    """Makes a function that applies `fun` to every element of a batch, in vectorized code.

    Args:
        in_axes: The axis that runs over the batch, or None for an argument that the batch shares.
            A tuple has an entry for each positional argument, and entries can be nested like the
            arguments. Keyword arguments are mapped over their first axis.
        out_axes: Where each result has the batch, or None if it does not depend on it.
        axis_size: The size of the batch, if no argument tells it.
    """
    require_callable(fun, "vmap")
    label = label_of(fun)
    in_axes = tuple(in_axes) if isinstance(in_axes, list) else in_axes

    @functools.wraps(fun, updated=())
    def batched(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = trees.flatten((args, kwargs))
        axes = trees.spread_prefix(in_axes, args, "in_axes")
        axes += [0] * (len(leaves) - len(axes))
        operands = {i: to_operand(leaves[i]) for i, axis in enumerate(axes) if axis is not None}
        mapped = [(x, _mapped_axis(label, x, axes[i])) for i, x in operands.items()]
        size = _batch_size(label, mapped, axis_size)
        mapped = mapped or [(positions(size), 0)]

        with _BatchTrace("vmap", ambient=False) as trace:
            types = [
                type_of(x).with_shape(x.shape[:axis] + x.shape[axis + 1 :]) for x, axis in mapped
            ]
            elements = dict(zip(operands, [*map(trace.add_argument, types)], strict=False))
            args, kwargs = trees.unflatten(
                structure, [elements.get(i, as_argument(x)) for i, x in enumerate(leaves)]
            )
            result = fun(*args, **kwargs)
            outputs, result_structure = trees.flatten(result)
            function, captures = trace.finish(label, [*filter(trace.owns, outputs)])
        all_axes = (*(axis for _, axis in mapped), *[-1] * len(captures))
        has_work = bool(function.results or function.references)
        arrays = [*(x for x, _ in mapped), *captures]
        batches = iter(bind(requests.batch(function, all_axes, size), *arrays) if has_work else ())

        def place(output: Any, axis: int | None) -> Any:
            if axis is None and trace.owns(output):
                problem = f"out_axes is None for a result of {label} that depends on the batch"
                if not trace.may_own_shared:
                    raise ValueError(problem)
                return _only_row(next(batches), problem)
            if axis is None:
                return output
            rows = (
                next(batches)
                if trace.owns(output)
                else broadcast_to(output, (size, *to_operand(output).shape))
            )
            return moveaxis(rows, 0, as_axis(axis, rows.ndim))

        places = trees.spread_prefix(out_axes, result, "out_axes")
        return trees.unflatten(result_structure, [*map(place, outputs, places)])

    return batched
