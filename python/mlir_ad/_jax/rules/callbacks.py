"""Primitives that call back into Python, for the user's function or for one of XLA's routines."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from mlir_ad._ir.types import ArrayType
from mlir_ad._jax import releases
from mlir_ad._jax.derivatives import detach
from mlir_ad._jax.table import Site, rule
from mlir_ad._jax.values import from_physical, is_key, to_physical, type_of_aval
from mlir_ad._primitives.host import call_host

_serial_numbers = itertools.count()


def _run(
    function: Callable[[Any, Sequence[Any]], Sequence[Any]],
    equation: Any,
    types: Sequence[ArrayType],
    has_x64: bool,
    arrays: Sequence[Any],
) -> list[Any]:
    def as_argument(array: Any, aval: Any) -> Any:
        if is_key(aval):
            impl = releases.key_implementation(aval.dtype)
            return jax.random.wrap_key_data(np.asarray(array), impl=impl)
        return np.asarray(array)

    def as_result(value: Any, aval: Any) -> np.ndarray:
        array = np.asarray(jax.random.key_data(value) if is_key(aval) else value)
        if aval.dtype == jax.dtypes.float0:
            return np.zeros(array.shape, bool)
        return array.astype(jax.dtypes.canonicalize_dtype(array.dtype), copy=False)

    with releases.outside_traces(), jax.enable_x64(has_x64):
        values = function(equation, [*map(as_argument, arrays, (x.aval for x in equation.invars))])
        results = [*map(as_result, values, (x.aval for x in equation.outvars))]
    made = [ArrayType(x.shape, x.dtype) for x in results]
    if len(values) != len(types) or made != types:
        raise TypeError(f"the function of {equation.primitive} returned {made}, and not {types}")
    return results


def _call_host(site: Site, function: Any, operands: Sequence[Any], is_pure: bool) -> list[Any]:
    equation = site.equation
    inputs, outputs = ([x.aval for x in atoms] for atoms in (equation.invars, equation.outvars))
    types = [type_of_aval(releases.physical(aval)) for aval in outputs]
    run = functools.partial(_run, function, equation, types, jax.enable_x64.value)
    arrays = [*map(to_physical, operands, inputs)]
    identity = str(next(_serial_numbers))
    results = call_host(equation.primitive.name, identity, run, arrays, types, is_pure)
    return [*map(from_physical, results, outputs)]


@rule("pure_callback", derived_by_jax=True)
def _pure_callback(site: Site, *operands: Any, **params: Any) -> Any:
    return _call_host(site, releases.run_callback, operands, True) if site.results else []


@rule("io_callback", derived_by_jax=True)
@rule("debug_callback debug_print")
def _callback_with_effects(site: Site, *operands: Any, **params: Any) -> Any:
    return _call_host(site, releases.run_callback, detach(operands), False)


def _bind(equation: Any, arrays: Sequence[Any]) -> Sequence[Any]:
    return releases.bind(equation, *arrays)


@rule(
    "eig ffi_call geqp3 geqrf hessenberg householder_product ormqr rng_bit_generator schur "
    "select_and_scatter tridiagonal",
    derived_by_jax=True,
)
def run_in_xla(site: Site, *operands: Any, **params: Any) -> list[Any]:
    return _call_host(site, _bind, operands, not site.equation.effects)
