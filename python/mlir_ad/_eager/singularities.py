"""Poles and kinks across the operations of eager mode, whose kernels each see only their own.

A *mask* has the type of a value. It is NaN where a derivative must not be absorbed by an inexact
zero, and 0 elsewhere. A value is *steep* if it depends on a pole that was met.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mlir_ad._core import kernels, options
from mlir_ad._core.array import contents_of, type_of, wrap
from mlir_ad._core.compilation import source_of
from mlir_ad._core.dispatch import Primitive, bind
from mlir_ad._ir import formulas
from mlir_ad._ir.builder import UNKNOWN_LOCATION
from mlir_ad._ir.function import link
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.types import ArrayType
from mlir_ad._primitives import probes, requests
from mlir_ad._primitives.elementwise import map_elements
from mlir_ad._primitives.requests import Positions


class Hazards(NamedTuple):
    has_pole: bool
    has_kink: bool


@functools.lru_cache(maxsize=512)
def _hazards_of_kernel(*key: Any) -> list[Hazards]:
    """A place for the answer, which holds for all sizes of a primitive that takes any."""
    return []


def find_hazards(primitive: Primitive, operands: Sequence[Any], active: Positions) -> Hazards:
    """What a primitive may meet, whatever the values of its operands."""
    if primitive.takes_any_size:
        known = _hazards_of_kernel(*primitive[:3], active, *[x.dtype for x in operands])
    else:
        known = _hazards_of_kernel(primitive, active)
    if not known:
        function = requests.outline(primitive, [*map(type_of, operands)], UNKNOWN_LOCATION)
        source = source_of(link(function), options.current())
        known.append(Hazards(*source.find_singularities(active)))
    return known[0]


def clear_hazards() -> None:
    _hazards_of_kernel.cache_clear()


def watches_poles() -> bool:
    """Otherwise a zero that meets a pole is an error or a NaN anyway."""
    settings = options.current()
    return settings.strong_zero and not settings.debug_nans


def filled(type: ArrayType, value: Any) -> Any:
    return wrap(np.full(type.shape, value, type.dtype), type.weak)


def _values(operands: Sequence[Any]) -> list[Any]:
    """Without the derivatives of enclosing traces."""
    return [wrap(np.asarray(contents_of(x)), type_of(x).weak) for x in operands]


def probe(
    mode: str,
    primitive: Primitive,
    operands: Sequence[Any],
    wrt: Positions,
    steep: Positions,
    outputs: Positions,
    seeds: Sequence[Any],
) -> list[Any]:
    """A "jvp" or "vjp" of `probes.between_poles`, in the operands `wrt` and then in each z."""
    zeros = [filled(type_of(operands[i]), 0) for i in steep]
    # A zero before a pole hides a NaN from this derivative, but not from the next one.
    inputs = [
        *(operands if mode == "vjp" else _values(operands)),
        *zeros,
        wrap(np.zeros(()), False),
    ]
    wrt = (*wrt, *range(len(operands), len(inputs)))
    inner = probes.between_poles(primitive, steep)
    derivative = requests.derivative(mode, inner, len(inputs), wrt, outputs)
    if mode == "jvp":
        return bind(derivative, *inputs, *seeds, inputs[-1])
    return bind(derivative, *inputs, *seeds)[:-1]


def _try_derivative(
    mode: str, primitive: Primitive, operands: Sequence[Any], active: Positions, outputs: Any
) -> list[np.ndarray]:
    """Runs at once, with plain products, and with unequal seeds so that they do not cancel."""
    floats, rng = requests.inexact_positions(outputs), np.random.default_rng(0)
    types = (
        [type_of(operands[i]) for i in active] if mode == "jvp" else [outputs[i] for i in floats]
    )
    seeds = [filled(type, rng.uniform(1, 2, type.shape)) for type in types]
    derivative = requests.derivative(mode, primitive, len(operands), active, floats)
    plain = options.current()._replace(strong_zero=False, debug_nans=False)
    values = kernels.run(derivative, [*_values(operands), *seeds], plain) if floats else []
    return [*map(np.asarray, values)]


def meets_pole(
    mode: str, primitive: Primitive, operands: Sequence[Any], active: Positions, outputs: Any
) -> bool:
    """It may say so wrongly at an overflow or a NaN, which only costs time."""
    values = _try_derivative(mode, primitive, operands, active, outputs)
    return not all(np.isfinite(x).all() for x in values)


def meets_kink(mode: str, primitive: Primitive, operands: Sequence[Any], active: Positions) -> bool:
    """Whether the two one-sided derivatives may differ."""
    outputs = requests.outline(primitive, [*map(type_of, operands)], UNKNOWN_LOCATION).result_types
    right, left = (
        _try_derivative(mode, probes.one_sided(primitive, is_left), operands, active, outputs)
        for is_left in (False, True)
    )
    return not all(map(np.array_equal, right, left))


def may_hold_zero(values: Sequence[Any]) -> bool:
    contents = [contents_of(x) for x in values if x is not None]
    return any(x is None or not np.asarray(x).all() for x in contents)


def _mask_nonzero(x: Scalar) -> Scalar:
    return x.differs(0).select(math.nan, x.like(0))


def _mask_infinite(x: Scalar) -> Scalar:
    return formulas.is_finite(x).select(x.like(0), math.nan)


def _spoil(x: Scalar, mask: Scalar) -> Scalar:
    # As a factor, a NaN spoils the further derivatives too.
    return x + formulas.is_finite(x).select(mask * x + mask, x.like(0))


def _map_present(body: Any, x: Any, *others: Any) -> Any:
    return None if x is None else map_elements("mask", body, x, *others)


def mask_nonzero(x: Any) -> Any:
    return _map_present(_mask_nonzero, x)


def mask_infinite(x: Any) -> Any:
    return _map_present(_mask_infinite, x)


def spoil(derivative: Any, mask: Any) -> Any:
    """NaN in place of each element that is finite though the mask says that it met a pole."""
    return derivative if mask is None else _map_present(_spoil, derivative, mask)
