"""All that we use of JAX's private modules, and so all that differs between its releases."""

import functools
import inspect
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax._src import config, core, debugging
from jax._src.interpreters import ad, mlir, partial_eval, pxla
from jax._src.lib import xla_client
from jax._src.random import core as random_core, prng
from jax.extend.core import Literal, Primitive

#: A jaxpr with the values of its constants. Until JAX 0.11 that was a class of its own.
Jaxpr = Any

DEBUG_EFFECT = debugging.debug_effect
ArrayImpl = xla_client.ArrayImpl
KeyArray = prng.PRNGKeyArray
#: The kind of an array of keys, and its words.
KEY_READERS = operator.attrgetter("_impl"), operator.attrgetter("_base_array")
#: Both are functions of C++, for the path of a call.
flatten = jax.tree_util.default_registry.flatten
place_on_device = xla_client.batched_device_put
#: What a trace depends on beside its arguments: JAX's options, and the enclosing transformation.
CONTEXTS = config.trace_context, functools.partial(getattr, core.trace_state_strong_ref, "value")


def is_tracing() -> bool:
    return not core.trace_state_clean()


def outside_traces() -> Any:
    return core.eval_context()


def make_device_sharding(device: Any) -> Any:
    make = getattr(jax.sharding, "make_single_device_sharding", None)
    return make(device) if make else jax.sharding.SingleDeviceSharding(device)


@functools.lru_cache(maxsize=4096)
def is_own(primitive: Primitive) -> bool:
    """Whether JAX defines it. A library may give its own primitive the name of one of those."""
    return primitive in _own_primitives(len(sys.modules))


@functools.lru_cache(maxsize=1)
def _own_primitives(module_count: int) -> frozenset[Primitive]:
    modules = [module for name, module in [*sys.modules.items()] if name.startswith("jax._src.")]
    values = (x for module in modules for x in [*vars(module).values()])
    return frozenset(x for x in values if issubclass(type(x), Primitive))


def as_closed(jaxpr: Any, constants: Sequence[Any] = ()) -> Jaxpr:
    return jaxpr if hasattr(jaxpr, "consts") else core.ClosedJaxpr(jaxpr, constants)


def called_jaxpr(params: dict[str, Any]) -> Jaxpr:
    return as_closed(params["call_jaxpr" if "call_jaxpr" in params else "jaxpr"])


def simplify(jaxpr: Jaxpr) -> Jaxpr:
    """Without dead code, and with values in place of the references that it makes."""
    if any(isinstance(effect, core.InternalMutableArrayEffect) for effect in jaxpr.effects):
        jaxpr = pxla._discharge_internal_refs(jaxpr)
    inner = jaxpr.jaxpr
    live, _ = partial_eval.dce_jaxpr(inner, [True] * len(inner.outvars), instantiate=True)
    return as_closed(live, jaxpr.consts)


def trace(fun: Callable[..., Any], avals: Sequence[Any]) -> tuple[Jaxpr, Any]:
    """The jaxpr of `fun`, and the structure of its result."""
    jaxpr, shapes = jax.make_jaxpr(fun, return_shape=True)(*avals)
    return simplify(jaxpr), jax.tree.structure(shapes)


def as_function(jaxpr: Jaxpr) -> Callable[..., list[Any]]:
    return core.jaxpr_as_fun(as_closed(jaxpr))


def bind(equation: Any, *operands: Any) -> list[Any]:
    """Applies the equation's primitive to values of JAX."""
    primitive = equation.primitive
    with equation.ctx.manager:
        results = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
    return list(results) if primitive.multiple_results else [results]


def jvp_of(equation: Any, active: Sequence[bool]) -> tuple[Jaxpr, list[bool]]:
    """JAX's derivative, from the operands and the active ones' tangents. Also returns which
    results have a tangent.
    """
    alone = jax.make_jaxpr(functools.partial(bind, equation))(*(x.aval for x in equation.invars))
    jaxpr, has_tangent = ad.jvp_jaxpr(alone, list(active), False)
    return simplify(jaxpr), list(has_tangent)


def has_transpose(primitive: Primitive) -> bool:
    return primitive in ad.primitive_transposes or primitive in ad.fancy_transposes


def scan_counts(params: dict[str, Any]) -> tuple[int, int]:
    """The numbers of constants and of carried values."""
    if "num_consts" in params:
        return params["num_consts"], params["num_carry"]
    constants, carry, _ = params["ft_in"].unpack()
    return len(constants), len(carry)


def frames(equation: Any) -> Iterator[tuple[Any, int]]:
    """The code and offset of each frame that made the equation, from the innermost."""
    traceback = equation.source_info.traceback
    return zip(*traceback.raw_frames(), strict=True) if traceback else iter(())


def line_of(code: Any, offset: int) -> int:
    return xla_client.Traceback.code_addr2line(code, offset)


def is_literal(atom: Any) -> bool:
    return isinstance(atom, Literal)


def is_token(aval: Any) -> bool:
    return aval is core.abstract_token


def key_implementation(dtype: Any) -> Any:
    return dtype._impl


def physical(aval: Any) -> Any:
    """The type of the words of an array of keys. Any other type stays as it is."""
    return core.physical_aval(aval)


def expansion(equation: Any) -> Any:
    """The function of other primitives that JAX lowers the equation to, or None."""
    primitive, params = equation.primitive, equation.params
    if primitive.is_high(*(x.aval for x in equation.invars), **params):
        return functools.partial(primitive.to_lojax, **params)
    fun = lowered_function(primitive)
    return fun and functools.partial(fun, **params)


def lowered_function(primitive: Primitive) -> Any:
    """The function that was given to `lower_fun` for the primitive, or None."""
    for_cpu = mlir._platform_specific_lowerings["cpu"]
    entry = for_cpu.get(primitive) or mlir._lowerings.get(primitive)
    rule: Any = inspect.unwrap(entry.rule) if entry else None
    if getattr(rule, "__qualname__", "") != mlir.lower_fun(abs).__qualname__:
        return None
    return inspect.getclosurevars(rule).nonlocals["fun"]


def key_expansion(equation: Any) -> Callable[..., Any]:
    """As `expansion`, for a primitive of `jax.random`, and on the words of its keys."""
    name, params = equation.primitive.name, dict(equation.params)
    params.pop("out_sharding", None)
    inputs, output = [x.aval for x in equation.invars], equation.outvars[0].aval
    if name == "random_seed":
        return functools.partial(prng.random_seed_impl_base, **params)
    if name == "random_gamma_grad":
        return functools.partial(random_core._gamma_grad_one_shard, use_map=True)
    if name == "random_poisson":
        return random_core._random_poisson_decomp(*inputs, output, **params)
    impl, shape = key_implementation(inputs[0].dtype), inputs[0].shape
    if name == "random_gamma":
        if hasattr(random_core, "_random_gamma_decomp"):
            return random_core._random_gamma_decomp(*inputs, output, **params)
        gamma: Any = expansion(equation)
        return lambda words, a: gamma(jax.random.wrap_key_data(words, impl=impl), a)
    if name == "random_fold_in":
        return lambda words, data: prng.random_fold_in_impl_base(impl, words, data, shape)
    if name == "raw_bits":
        draw = functools.partial(prng._call_impl_raw_bits, impl, **params)
        return prng.iterated_vmap_unary(len(shape), draw)
    base = prng.random_split_impl_base if name == "random_split" else prng.random_bits_impl_base
    return lambda words: base(impl, words, len(shape), **params)


def run_callback(equation: Any, arrays: Sequence[np.ndarray]) -> Sequence[Any]:
    """Runs the Python function of a callback primitive."""
    if equation.primitive.name in ("pure_callback", "io_callback"):
        return equation.params["callback"](*jax.device_put(list(arrays)))
    return equation.primitive.impl(*arrays, **equation.params)
