"""A primitive of JAX that calls one of our functions.

XLA reaches its machine code through `jax.ffi`. Inside a program that we translate, it is inlined.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from mlir_ad import _native
from mlir_ad._core import options, trees
from mlir_ad._core.compilation import compile_function
from mlir_ad._core.staging import Closure, label_of, stage
from mlir_ad._jax import arrays, releases
from mlir_ad._jax.programs import Arguments, Program
from mlir_ad._jax.table import OUR_RULES, Rule, Site
from mlir_ad._jax.values import is_differentiable, type_of_aval
from mlir_ad._primitives.elementwise import convert
from mlir_ad._transforms.batching import vmap
from mlir_ad._transforms.derivatives import jvp, vjp

_TARGET = "mlir_ad_call"
Positions = tuple[int, ...]
#: XLA's programs hold the addresses of these, and do not tell when they are freed.
_called_by_xla: list[_native.NativeFunction] = []


class Flat:
    """One of our functions, on lists of arrays. It remembers what was made of it."""

    def __init__(self, run: Callable[..., Sequence[Any]]) -> None:
        self.run = run
        #: By the arguments that it is linear in: a function of the others and then of cotangents.
        self.transposes: dict[Positions, Flat] = {}
        self.staged = functools.cache(self._stage)
        self.compiled = functools.cache(self._compile)
        self.tangent = functools.cache(self._tangent)
        self.cotangent = functools.cache(self._cotangent)
        self.batched = functools.cache(self._batched)

    def __repr__(self) -> str:
        return label_of(self.run)

    def _stage(self, *types: Any) -> Closure:
        return stage("wrap", self.run, types, embeds=True)[0]

    def _compile(self, settings: options.Options, *types: Any) -> _native.NativeFunction:
        _called_by_xla.append(compile_function(self.staged(*types).function, settings))
        return _called_by_xla[-1]

    def _restricted(self, values: Sequence[Any], wrt: Positions, kept: Positions) -> Any:
        def restricted(*active: Any) -> list[Any]:
            given = dict(zip(wrt, active, strict=True))
            results = self.run(*(given.get(i, x) for i, x in enumerate(values)))
            return [results[i] for i in kept]

        return restricted

    def _tangent(self, count: int, wrt: Positions, kept: Positions) -> Flat:
        def tangent(*values: Any) -> Any:
            fun = self._restricted(values[:count], wrt, kept)
            return jvp(fun, [values[i] for i in wrt], values[count:])[1]

        flat = Flat(tangent)
        flat.transposes[*range(count, count + len(wrt))] = self.cotangent(count, wrt, kept)
        return flat

    def _cotangent(self, count: int, wrt: Positions, kept: Positions) -> Flat:
        def cotangent(*values: Any) -> Any:
            fun = self._restricted(values[:count], wrt, kept)
            return list(vjp(fun, *(values[i] for i in wrt))[1](list(values[count:])))

        return Flat(cotangent)

    def _batched(self, axes: tuple[int | None, ...]) -> Flat:
        return Flat(vmap(self.run, axes))


call_p = Primitive(_TARGET)
call_p.multiple_results = True


def _types(avals: Sequence[Any]) -> list[Any]:
    return [*map(type_of_aval, avals)]


@call_p.def_effectful_abstract_eval
def _abstract_eval(*avals: Any, function: Flat) -> tuple[list[Any], Any]:
    staged = function.staged(*_types(avals)).function
    effects = {releases.DEBUG_EFFECT} if staged.has_effects else set()
    return [jax.core.ShapedArray(*type[:2]) for type in staged.result_types], effects


@call_p.def_impl
def _run(*operands: Any, function: Flat) -> list[Any]:
    avals = [*map(jax.typeof, operands)]
    captures = function.staged(*_types(avals)).captures
    program = function.compiled(options.current(), *_types(avals))
    results = program(*map(arrays.as_operand, operands, avals), *captures)
    outputs = _abstract_eval(*avals, function=function)[0]
    return arrays.result_builder(outputs, jax.tree.structure(outputs))(results)


def _lower(context: Any, *operands: Any, function: Flat) -> Any:
    types = _types(context.avals_in)
    staged, captures = function.staged(*types)
    address = np.int64(_native.address_of(function.compiled(options.current(), *types)))
    # As bytes, they keep their dtype where JAX has no 64-bit types.
    constants = [np.frombuffer(x.tobytes(), np.uint8) for x in captures]
    avals = [*context.avals_in, *map(jax.typeof, constants)]
    lower = jax.ffi.ffi_lowering(_TARGET, has_side_effect=staged.has_effects)
    values = *operands, *map(mlir.ir_constant, constants)
    return lower(context.replace(avals_in=avals), *values, function=address)


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, function: Flat) -> Any:
    results = call_p.bind(*primals, function=function)
    wrt = tuple(
        i for i, t in enumerate(tangents) if type(t) is not ad.Zero and is_differentiable(t)
    )
    kept = tuple(i for i, x in enumerate(results) if is_differentiable(x))
    slopes = {}
    if wrt and kept:
        tangent = function.tangent(len(primals), wrt, kept)
        values = call_p.bind(*primals, *(tangents[i] for i in wrt), function=tangent)
        slopes = dict(zip(kept, values, strict=True))
    zero = [ad.Zero(jax.typeof(x).to_tangent_aval()) for x in results]
    return results, [*map(slopes.get, range(len(results)), zero)]


def _transpose(cotangents: Sequence[Any], *operands: Any, function: Flat) -> list[Any]:
    linear = tuple(i for i, x in enumerate(operands) if ad.is_undefined_primal(x))
    fixed = [x for x in operands if not ad.is_undefined_primal(x)]
    seeds = [*map(ad.instantiate_zeros, cotangents)]
    avals = [x.aval if ad.is_undefined_primal(x) else jax.typeof(x) for x in operands]
    if linear in function.transposes:
        values = call_p.bind(*fixed, *seeds, function=function.transposes[linear])
    else:
        # The transpose of a linear function is its pullback, at any point.
        point = [
            jax.numpy.zeros(a.shape, a.dtype) if i in linear else operands[i]
            for i, a in enumerate(avals)
        ]
        kept = tuple(i for i, x in enumerate(seeds) if is_differentiable(x))
        pullback = function.cotangent(len(operands), linear, kept)
        values = call_p.bind(*point, *(seeds[i] for i in kept), function=pullback)
    return [*map(dict(zip(linear, values, strict=True)).get, range(len(operands)))]


def _batch(operands: Sequence[Any], axes: Sequence[int | None], *, function: Flat) -> Any:
    results = call_p.bind(*operands, function=function.batched(tuple(axes)))
    return results, [0] * len(results)


def _inline(site: Site, *operands: Any, function: Flat) -> Any:
    return function.run(*operands)


jax.ffi.register_ffi_target(_TARGET, _native.xla_handler(), platform="cpu")
mlir.register_lowering(call_p, _lower, platform="cpu")
ad.primitive_jvps[call_p] = _jvp
ad.primitive_transposes[call_p] = _transpose
batching.primitive_batchers[call_p] = _batch
OUR_RULES[call_p] = Rule(_inline, None, frozenset(), lambda _: False)


@functools.lru_cache(maxsize=256)
def _flat_of(run: Callable[..., Any]) -> Flat:
    return Flat(run)


def _as_jax_arrays(leaves: Sequence[Any]) -> list[Any]:
    return [jax.numpy.asarray(arrays.as_words(x)) for x in leaves]


def call_program(program: Program, leaves: Sequence[Any]) -> Any:
    """Calls a translated program on values that JAX is tracing."""
    operands = _as_jax_arrays([*leaves, *program.closed_over])
    results = call_p.bind(*operands, function=_flat_of(program.run))
    return program.structure.unflatten(map(arrays.from_words, results, program.outputs))


def wrap(fun: Callable[..., Any]) -> Callable[..., Any]:
    @functools.lru_cache(maxsize=256)
    def flatten(form: Any, avals: tuple[Any, ...], has_x64: bool) -> tuple[Flat, list[Any]]:
        result_structure: list[Any] = [None]

        def run(*values: Any) -> list[Any]:
            given = [convert(x, x.dtype, a.weak_type) for x, a in zip(values, avals, strict=True)]
            leaves, result_structure[0] = jax.tree.flatten(Arguments([], *form).call(fun, given))
            results, _ = trees.flatten_operands(leaves)
            with jax.enable_x64(has_x64):
                return [convert(x, jax.dtypes.canonicalize_dtype(x.dtype)) for x in results]

        run.__name__ = label_of(fun)
        return Flat(run), result_structure

    @functools.wraps(fun, updated=())
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        arguments = Arguments.split(args, kwargs, {})
        operands = _as_jax_arrays(arguments.leaves)
        avals = tuple(map(jax.typeof, operands))
        function, structure = flatten(arguments[1:], avals, jax.enable_x64.value)
        function.staged(*_types(avals))
        return structure[0].unflatten(call_p.bind(*operands, function=function))

    return wrapped
