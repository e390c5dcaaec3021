"""Calls, branches and loops."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlir_ad._core.array import Tracer, type_of
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.types import BOOL, INT64, ArrayType
from mlir_ad._jax import releases
from mlir_ad._jax.derivatives import stage_as
from mlir_ad._jax.flow import CALLS, CUSTOM_CALLS
from mlir_ad._jax.releases import Jaxpr
from mlir_ad._jax.table import LINEAR, Site, rule
from mlir_ad._jax.values import UnsupportedError
from mlir_ad._primitives import control, custom, layout, reduction
from mlir_ad._primitives.elementwise import convert, map_elements


@rule(CALLS)
@rule(" ".join(CUSTOM_CALLS), derived_by_jax=True)
def _call(site: Site, *operands: Any, **params: Any) -> Any:
    return site.translator.run(releases.called_jaxpr(params), operands, site.marks)


@rule("remat2")
def _checkpoint(site: Site, *operands: Any, **params: Any) -> Any:
    """Whatever the policy, all of the function is run again."""
    if not site.is_active or any(mark & LINEAR for mark in site.marks):
        return _call(site, *operands, **params)
    body = stage_as("checkpoint", lambda: _call(site, *operands, **params), [])
    return custom.checkpoint(body, [])


def _for_cpu(platforms: Sequence[Sequence[str] | None]) -> int:
    """None stands for every platform that is not named."""
    named = [i for i, names in enumerate(platforms) if names and "cpu" in names]
    if not named and None not in platforms:
        raise UnsupportedError("it has no branch for the CPU")
    return named[0] if named else platforms.index(None)


@rule("platform_index")
def _platform_index(site: Site, *, platforms: Any) -> Any:
    return np.array(_for_cpu(platforms), site.result.dtype)


@rule("cond")
def _cond(
    site: Site,
    index: Any,
    *operands: Any,
    branches: Sequence[Jaxpr],
    branches_platforms: Any = None,
) -> Any:
    def run(branch: Jaxpr) -> list[Any]:
        return site.translator.run(branch, operands, site.marks[1:])

    if branches_platforms is not None:
        return run(branches[_for_cpu(branches_platforms)])
    if not isinstance(index, Tracer):
        return run(branches[min(max(int(index), 0), len(branches) - 1)])
    staged = [stage_as("branch", lambda each=each: run(each), []) for each in branches]
    return control.switch(convert(index, BOOL) if len(branches) == 2 else index, staged, [])


@rule("scan", implied="ft_in ft_out num_carry num_consts")
def _scan(site: Site, *operands: Any, jaxpr: Jaxpr, length: int, reverse: bool) -> Any:
    start, count = releases.scan_counts(site.equation.params)
    carry, sequences = operands[start : start + count], operands[start + count :]
    if not length:
        return [*carry, *map(layout.zeros, site.results[count:])]
    marks = site.translator.loop_marks(site.equation, site.marks)

    def step(_: Any, *values: Any) -> list[Any]:
        return site.translator.run(jaxpr, [*operands[:start], *values], marks)

    rows = [type_of(x).with_shape(x.shape[1:]) for x in sequences]
    body = stage_as("scan", step, [ArrayType((), INT64), *site.results[:count], *rows])
    return control.scan(body, int(length), carry, sequences, bool(reverse), None)


@rule("while")
def _while(
    site: Site,
    *operands: Any,
    cond_jaxpr: Jaxpr,
    body_jaxpr: Jaxpr,
    cond_nconsts: int,
    body_nconsts: int,
) -> Any:
    start = cond_nconsts + body_nconsts
    marks = site.translator.loop_marks(site.equation, site.marks)

    def test(*carry: Any) -> list[Any]:
        given = [*operands[:cond_nconsts], *carry]
        return site.translator.run(cond_jaxpr, given, (0,) * len(given))

    def step(*carry: Any) -> list[Any]:
        given = [*operands[cond_nconsts:start], *carry]
        return site.translator.run(body_jaxpr, given, marks[cond_nconsts:])

    if not cond_jaxpr.out_avals[0].shape:
        return _loop(test, step, operands[start:])

    # Under `vmap` there is a condition for each element of the batch, along the leading axes.
    def step_unfinished(proceeds: Any, *carry: Any) -> list[Any]:
        def choose(new: Any, old: Any) -> Any:
            mask = layout.reshape(proceeds, (*proceeds.shape, *[1] * (old.ndim - proceeds.ndim)))
            return map_elements("while", Scalar.select, mask, new, old)

        chosen = [*map(choose, step(*carry), carry)]
        return [*test(*chosen), *chosen]

    def is_any_unfinished(proceeds: Any, *_: Any) -> list[Any]:
        return [reduction.reduce("max", proceeds, range(proceeds.ndim))]

    carry = operands[start:]
    return _loop(is_any_unfinished, step_unfinished, [*test(*carry), *carry])[1:]


def _loop(test: Any, step: Any, carry: Sequence[Any]) -> list[Any]:
    types = [*map(type_of, carry)]
    return control.while_loop(stage_as("test", test, types), stage_as("step", step, types), carry)
