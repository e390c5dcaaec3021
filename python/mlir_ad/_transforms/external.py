"""Python functions inside compiled code, and shapes without values."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mlir_ad._core import trees
from mlir_ad._core.array import abstract_type, to_operand, type_of
from mlir_ad._core.dtypes import canonical_dtype
from mlir_ad._core.staging import label_of, stage
from mlir_ad._ir.sizes import Shape
from mlir_ad._ir.types import ArrayType, DType
from mlir_ad._primitives.arguments import as_shape
from mlir_ad._primitives.host import Arguments, call_host


@dataclasses.dataclass(frozen=True, init=False)
class ShapeDtypeStruct:
    """The shape and dtype of an array."""

    shape: Shape
    dtype: DType

    def __init__(self, shape: Sequence[int], dtype: Any) -> None:
        object.__setattr__(self, "shape", as_shape(shape))
        object.__setattr__(self, "dtype", canonical_dtype(dtype))


def eval_shape(fun: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """The `ShapeDtypeStruct` of each result of `fun`, which is traced but not run."""
    leaves, structure = trees.flatten((args, kwargs))

    def flat_function(*values: Any) -> Any:
        args, kwargs = trees.unflatten(structure, values)
        return fun(*args, **kwargs)

    closure, result = stage("eval_shape", flat_function, [*map(abstract_type, leaves)])
    return trees.unflatten(
        result, [ShapeDtypeStruct(*t[:2]) for t in closure.function.result_types]
    )


def _run(
    callback: Callable[..., Any],
    arguments: Arguments,
    structure: trees.TreeDef,
    types: list[ArrayType],
    arrays: list[Any],
) -> list[Any]:
    result = arguments.call(callback, [*map(np.asarray, arrays)])
    what = f"the result of {label_of(callback)}"
    leaves = [
        np.array(to_operand(x))
        for x in trees.flatten_like(structure, result, what, "result_shape_dtypes")
    ]
    if (got := [*map(type_of, leaves)]) != types:
        raise TypeError(f"{what} is {got}, but result_shape_dtypes promised {types}")
    return leaves


def pure_callback(
    callback: Callable[..., Any], result_shape_dtypes: Any, *args: Any, **kwargs: Any
) -> Any:
    """Calls a Python function of NumPy arrays, under `jit` too. `vmap` calls it in a loop.

    `result_shape_dtypes` is a tree of objects with a `shape` and a `dtype`. The call has no
    derivative until `custom_jvp` or `custom_vjp` gives it one.
    """
    kwargs.pop("vmap_method", None)
    models, structure = trees.flatten(result_shape_dtypes)
    types = [abstract_type(model)._replace(weak=False) for model in models]
    arguments, operands = Arguments.split(args, kwargs)
    run = functools.partial(_run, callback, arguments, structure, types)
    identity = f"{id(callback)} {arguments.identity} {structure!a}"
    return trees.unflatten(structure, call_host(label_of(callback), identity, run, operands, types))
