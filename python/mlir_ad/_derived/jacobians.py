"""Whole Jacobians and Hessians, as batches of JVPs or VJPs."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

from mlir_ad._core import trees
from mlir_ad._eager.nodes import or_zeros
from mlir_ad._ir.types import ArrayType
from mlir_ad._lax import control
from mlir_ad._numpy.creation import arange
from mlir_ad._numpy.shaping import reshape
from mlir_ad._primitives.axes import moveaxis
from mlir_ad._primitives.elementwise import convert
from mlir_ad._transforms import linearization
from mlir_ad._transforms.batching import vmap
from mlir_ad._transforms.derivatives import (
    Argnums,
    Problem,
    check_kinds,
    require_callable,
    select_arguments,
)


def _sweep_basis(
    sweep: Callable[[list[Any]], list[Any]],
    seeds: Sequence[ArrayType],
    results: Sequence[ArrayType],
    chunk_size: int | None,
) -> list[list[Any]]:
    """For each seed and result, the sweeps of all unit seeds, with the seed's axes first."""
    starts = [0, *itertools.accumulate(math.prod(type.shape) for type in seeds)]
    bounds = [*zip(seeds, starts, starts[1:], strict=False)]

    def sweep_unit(position: Any) -> list[Any]:
        units = [
            convert(reshape(arange(a, b), type.shape) == position, type.dtype, type.weak)
            for type, a, b in bounds
        ]
        return or_zeros(sweep(units), results)

    if chunk_size is None:
        rows = vmap(sweep_unit)(arange(starts[-1]))
    else:
        rows = control.map(sweep_unit, arange(starts[-1]), batch_size=chunk_size)
    return [[reshape(x[a:b], type.shape + x.shape[1:]) for x in rows] for type, a, b in bounds]


def _jacobian(
    name: str,
    fun: Callable[..., Any],
    argnums: Argnums,
    has_aux: bool,
    holomorphic: bool,
    chunk_size: int | None,
    with_value: bool,
) -> Callable[..., Any]:
    require_callable(fun, name)
    is_forward = name == "jacfwd"

    @functools.wraps(fun, updated=())
    def evaluate(*args: Any, **kwargs: Any) -> Any:
        problem = Problem(*select_arguments(fun, argnums, args, kwargs), has_aux)
        inputs = problem.inputs
        check_kinds(
            name, "arguments", inputs.types, "c" if holomorphic else "f" if is_forward else "fc"
        )
        values, aux, sweep = linearization.linearize(
            name, problem.label, problem, problem.primals, keeps_tape=False
        )
        outputs = problem.outputs
        check_kinds(
            name, "outputs", outputs.types, "c" if holomorphic else "fc" if is_forward else "f"
        )
        if is_forward:
            columns = _sweep_basis(
                functools.partial(sweep, "jvp"), inputs.types, outputs.types, chunk_size
            )
            ranks = [len(type.shape) for type in inputs.types]
            blocks = [
                [
                    moveaxis(column[i], range(n), range(-n, 0))
                    for column, n in zip(columns, ranks, strict=True)
                ]
                for i in range(len(values))
            ]
        else:
            blocks = _sweep_basis(
                functools.partial(sweep, "vjp"), outputs.types, inputs.types, chunk_size
            )
        rows = [trees.unflatten(inputs.structure, row) for row in blocks]
        jacobian = problem.result(
            rows if isinstance(argnums, Sequence) else [row[0] for row in rows]
        )
        if with_value:
            value = problem.result(values)
            return ((value, *problem.aux(aux)) if has_aux else value), jacobian
        return (jacobian, *problem.aux(aux)) if has_aux else jacobian

    return evaluate


def jacfwd(
    fun: Callable[..., Any],
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    chunk_size: int | None = None,
    with_value: bool = False,
) -> Callable[..., Any]:
    """Makes a function that gives the Jacobian by forward mode, which suits few inputs.

    Each block has an output's axes, then an input's. `argnums`, `has_aux` and `holomorphic` are as
    for `grad`.

    Args:
        chunk_size: Computes this many columns at a time, to bound memory.
        with_value: Returns `(value, jacobian)`, or `((value, aux), jacobian)`.
    """
    return _jacobian("jacfwd", fun, argnums, has_aux, holomorphic, chunk_size, with_value)


def jacrev(
    fun: Callable[..., Any],
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    chunk_size: int | None = None,
    with_value: bool = False,
) -> Callable[..., Any]:
    """Like `jacfwd`, but row by row in reverse mode, which suits few outputs."""
    return _jacobian("jacrev", fun, argnums, has_aux, holomorphic, chunk_size, with_value)


def hessian(
    fun: Callable[..., Any],
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    chunk_size: int | None = None,
    with_value: bool = False,
) -> Callable[..., Any]:
    """Makes a function that gives the second derivatives. The options are those of `jacfwd`."""
    first = jacrev(fun, argnums, has_aux, holomorphic, with_value=True)
    second = jacfwd(
        lambda *args, **kwargs: first(*args, **kwargs)[::-1],
        argnums,
        True,
        holomorphic,
        chunk_size=chunk_size,
    )

    @functools.wraps(fun, updated=())
    def evaluate(*args: Any, **kwargs: Any) -> Any:
        result, value = second(*args, **kwargs)
        if with_value:
            return value, result
        return (result, value[1]) if has_aux else result

    return evaluate
