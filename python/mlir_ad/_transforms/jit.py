"""Compiles a whole Python function."""

from __future__ import annotations

import functools
import inspect
import operator
import types
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mlir_ad import _native
from mlir_ad._core import options, order, trees
from mlir_ad._core.array import (
    Array,
    Tracer,
    WeakArray,
    abstract_type,
    as_argument,
    to_operand,
    type_of,
)
from mlir_ad._core.dispatch import ambient_trace, innermost_trace
from mlir_ad._core.dtypes import PYTHON_SCALAR_TYPES
from mlir_ad._core.staging import Closure, label_of, stage
from mlir_ad._ir.function import link
from mlir_ad._ir.sizes import as_key, shapes_may_agree
from mlir_ad._ir.types import ArrayType
from mlir_ad._primitives import control
from mlir_ad._transforms import storage
from mlir_ad._transforms.derivatives import require_callable
from mlir_ad._transforms.dynamic_axes import DynamicAxes
from mlir_ad._transforms.lowered import KernelProfile, LeafNumber, Lowered, Traced


class _Call(NamedTuple):
    """The arguments of a call, taken apart."""

    leaves: list[Any]
    #: Of `(positional, keyword values)`, with None in place of each static argument.
    structure: trees.TreeDef
    keywords: tuple[str, ...]
    #: Triples of position or name, type and value.
    static: tuple[tuple[int | str, type, Hashable], ...]

    def key(self, given: Sequence[ArrayType]) -> Hashable:
        return self.structure, self.keywords, as_key(self.static), tuple(given)

    def arguments(self, leaves: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        args, values = trees.unflatten(self.structure, leaves)
        kwargs: dict[Any, Any] = dict(zip(self.keywords, values, strict=True))
        for place, _, value in self.static:
            (args if isinstance(place, int) else kwargs)[place] = value
        return args, kwargs


def _complete_static(
    fun: Callable[..., Any], numbers: int | Iterable[int] | None, names: str | Iterable[str] | None
) -> tuple[list[int], frozenset[str]]:
    """An argument is static however it is passed, so each list is extended by the other."""
    positions = [
        *map(
            operator.index,
            numbers if isinstance(numbers, Iterable) else [] if numbers is None else [numbers],
        )
    ]
    keywords = {names} if isinstance(names, str) else set(names or ())
    try:
        parameters = [*inspect.signature(fun).parameters.values()]
    except (TypeError, ValueError):
        return positions, frozenset(keywords)
    kinds = {parameter.kind for parameter in parameters}
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    count = len(positional)
    if inspect.Parameter.VAR_POSITIONAL not in kinds and any(
        not -count <= n < count for n in positions
    ):
        raise ValueError(
            f"static_argnums={numbers}, but {label_of(fun)} takes {count} positional arguments"
        )
    unknown = keywords - {parameter.name for parameter in parameters}
    if unknown and inspect.Parameter.VAR_KEYWORD not in kinds:
        raise ValueError(
            f"static_argnames has {min(unknown)!r}, which {label_of(fun)} does not take"
        )
    for i, parameter in enumerate(positional):
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD and (
            i in positions or parameter.name in keywords
        ):
            positions.append(i)
            keywords.add(parameter.name)
    return positions, frozenset(keywords)


def _may_take_keyword(fun: Callable[..., Any], name: str) -> bool:
    if isinstance(fun, storage.StoredFunction):
        return not fun.takes_out
    try:
        parameters = inspect.signature(fun).parameters
    except (TypeError, ValueError):
        return True
    return name in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def _destinations(
    out: Any, structure: trees.TreeDef, types: Sequence[ArrayType]
) -> list[np.ndarray]:
    arrays = trees.flatten_like(structure, out, "out", "the result")
    for array, type in zip(arrays, types, strict=True):
        if not isinstance(array, np.ndarray):
            raise TypeError(f"out must hold NumPy arrays, but has {array!r:.80} for {type}")
        if array.dtype != type.dtype or not shapes_may_agree(array.shape, type.shape):
            raise ValueError(f"out has an array {type_of(array)} for a result {type}")
    return arrays


class Jitted(_native.Dispatcher):
    """A function from `jit`. Its base class runs the calls whose machine code is known."""

    _instances: ClassVar[weakref.WeakSet[Jitted]] = weakref.WeakSet()

    def __init__(
        self,
        fun: Callable[..., Any],
        static_argnums: int | Iterable[int] | None,
        static_argnames: str | Iterable[str] | None,
        dynamic_axes: Any,
        profile: bool,
    ) -> None:
        self._positions, self._names = _complete_static(fun, static_argnums, static_argnames)
        self._takes_out = not _may_take_keyword(fun, "out")
        super().__init__(self._positions, self._names, dynamic_axes is None, self._takes_out)
        functools.update_wrapper(self, fun, updated=())
        self._fun, self._dynamic_axes, self._profiles = fun, dynamic_axes, profile
        self._traces: dict[Hashable, tuple[Closure, trees.TreeDef]] = {}
        self._modules: dict[Hashable, Traced] = {}
        #: The options that it was pickled with.
        self._numerics: dict[str, Any] = {}
        self._instances.add(self)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<jit of {self._fun!r}>"

    def lower(self, *args: Any, **kwargs: Any) -> Lowered:
        """Traces the function for these arguments, or for anything with their shapes and dtypes."""
        call = self._take_apart(args, kwargs)
        traced, _ = self._link(call, [*map(abstract_type, call.leaves)])
        if traced is None:
            raise TypeError(f"cannot lower {label_of(self._fun)}, which closes over a traced value")
        numbered = call.arguments([*map(LeafNumber, range(len(call.leaves)))])
        return Lowered(traced, self._settings(), self, numbered)

    def profile(self) -> list[KernelProfile]:
        """The time of each kernel so far, slowest first. It needs `jit(..., profile=True)`."""
        if not self._profiles:
            raise ValueError("this function was not made with jit(..., profile=True)")
        rows = [row for traced in [*self._modules.values()] for row in traced.profile()]
        return sorted(rows, key=lambda row: -row.seconds)

    def clear_cache(self) -> None:
        """Forgets every trace and its machine code."""
        self._forget()
        self._traces.clear()
        self._modules.clear()

    def _settings(self) -> options.Options:
        return options.current()._replace(**self._numerics)

    def _take_apart(self, args: Sequence[Any], kwargs: dict[str, Any]) -> _Call:
        places: dict[Any, Any] = {
            n % len(args): args[n] for n in self._positions if -len(args) <= n < len(args)
        }
        places |= {name: value for name, value in kwargs.items() if name in self._names}
        for place, value in places.items():
            try:
                hash(as_key(value))
            except TypeError:
                raise ValueError(
                    f"static argument {place!r} of {label_of(self._fun)} is a "
                    f"{type(value).__name__}, which cannot be hashed. Pass a tuple for a list, and "
                    "do not make an array static."
                ) from None
        positional = [None if i in places else arg for i, arg in enumerate(args)]
        named = [None if name in places else value for name, value in kwargs.items()]
        leaves, structure = trees.flatten((positional, named))
        static = tuple((place, type(value), value) for place, value in places.items())
        return _Call(leaves, structure, tuple(kwargs), static)

    def _operands(self, call: _Call) -> list[Any]:
        try:
            return [*map(to_operand, call.leaves)]
        except TypeError as error:
            raise TypeError(
                f"bad argument for {label_of(self._fun)}: {error}. An argument of `jit` that is "
                "not made of arrays must be named in static_argnums or static_argnames."
            ) from None

    def _trace(self, call: _Call, given: Sequence[ArrayType]) -> tuple[Closure, trees.TreeDef]:
        key = call.key(given)
        found = self._traces.get((key, None))
        if found is None and (found := self._traces.get((key, order.peek()))):
            order.consult()
        # A closure over the values of a transformation ends with it.
        if found and all(x._trace.is_running for x in found[0].captures if isinstance(x, Tracer)):
            return found

        def flat_function(*leaves: Any) -> Any:
            args, kwargs = call.arguments(leaves)
            return self._fun(*args, **kwargs)

        flat_function.__name__ = label_of(self._fun)
        before = order.consultations
        found = stage("jit", flat_function, given, embeds=True)
        self._traces[key, None if order.consultations == before else order.peek()] = found
        return found

    def _link(self, call: _Call, given: Sequence[ArrayType]) -> tuple[Traced | None, Any]:
        """The module for concrete arguments, unless it closes over a traced value, and a test of
        whether it serves other arrays of the same ranks.
        """
        guard = None
        if self._dynamic_axes is not None:
            positional, _ = trees.unflatten(call.structure, range(len(given)))
            axes = DynamicAxes(self._dynamic_axes, tuple(positional), given)
            given, guard = axes.types, axes.admits
        key = call.key(given)
        if key not in self._modules:
            (function, captures), structure = self._trace(call, given)
            if any(isinstance(x, Tracer) for x in captures):
                return None, None
            types = function.argument_types, function.result_types
            self._modules.setdefault(
                key, Traced(link(function), *types, captures, structure, self._profiles)
            )
        return self._modules[key], guard

    def _prepare(self, /, *args: Any, **kwargs: Any) -> tuple[Any, ...] | None:
        settings = self._settings()
        if settings.disable_jit:
            return None
        out = kwargs.pop("out", None) if self._takes_out else None
        call = self._take_apart(args, kwargs)
        traced, guard = self._link(call, [*map(type_of, self._operands(call))])
        if traced and out is not None:
            _destinations(out, traced.structure, traced.result_types)
        if traced is None:
            return None
        return traced.program(settings), tuple(traced.captures), traced.layout(), guard

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        out = kwargs.pop("out", None) if self._takes_out else None
        result = self._run(args, kwargs)
        if out is None:
            return result
        leaves, structure = trees.flatten_operands(result)
        if innermost_trace(leaves):
            raise TypeError("`out` cannot be written under a transformation; use the result")
        for array, leaf in zip(
            _destinations(out, structure, [*map(type_of, leaves)]), leaves, strict=True
        ):
            np.copyto(array, leaf)
        return out

    def _run(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        settings = self._settings()
        call = self._take_apart(args, kwargs)
        if settings.disable_jit:
            args, kwargs = call.arguments([*map(as_argument, call.leaves)])
            return self._fun(*args, **kwargs)
        operands = self._operands(call)
        given = [*map(type_of, operands)]
        if not innermost_trace(operands) and (traced := self._link(call, given)[0]):
            return trees.unflatten(
                traced.structure, traced.program(settings)(*operands, *traced.captures)
            )
        closure, structure = self._trace(call, given)
        return trees.unflatten(structure, control.call(closure, *operands))

    def __copy__(self) -> Jitted:
        return self

    def __deepcopy__(self, memo: Any) -> Jitted:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        traces = [storage.dump_trace(*item) for item in [*self._modules.items()]]
        state = {
            "name": label_of(self._fun),
            "takes_out": self._takes_out,
            "function": storage.dump_function(self._fun, is_needed=not traces),
            "options": (self._positions, sorted(self._names), self._dynamic_axes, self._profiles),
            "numerics": {name: getattr(self._settings(), name) for name in storage.NUMERIC_OPTIONS},
            "traces": traces,
        }
        return _unpickle, (storage.VERSION, state)


def _unpickle(version: int, state: dict[str, Any]) -> Jitted:
    state = storage.upgrade(version, state)
    jitted = Jitted(
        storage.StoredFunction(state["name"], state["takes_out"], state["function"]),
        *state["options"],
    )
    jitted._numerics = state["numerics"]
    jitted._modules.update(storage.load_trace(trace, jitted._profiles) for trace in state["traces"])
    return jitted


# Pickles name this function, so its place must outlast any change to the package's layout.
_unpickle.__module__ = "mlir_ad"


def jit(
    fun: Callable[..., Any] | None = None,
    /,
    *,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
    donate_argnums: int | Sequence[int] | None = None,
    donate_argnames: str | Iterable[str] | None = None,
    inline: bool = False,
    dynamic_axes: Any = None,
    profile: bool = False,
) -> Any:
    """Compiles `fun` to machine code, once for each combination of shapes and dtypes.

    Unless `fun` could take a keyword `out` itself, the new function does: a tree of NumPy arrays
    like the result, which it writes to and returns.

    Args:
        static_argnums, static_argnames: Arguments that `fun` sees as they are. They must be
            hashable, and each new value compiles anew.
        donate_argnums, donate_argnames, inline: Accepted as in JAX, and without effect.
        dynamic_axes: An axis whose size is left open, given like `in_axes` of `vmap`. For several
            independent sizes, a dict from a name to such a specification.
        profile: Times each kernel, for the method `profile`.
    """

    def decorate(fun: Callable[..., Any]) -> Jitted:
        require_callable(fun, "jit")
        return Jitted(fun, static_argnums, static_argnames, dynamic_axes, profile)

    return decorate if fun is None else decorate(fun)


_PLAIN_LEAVES = {np.ndarray, Array, WeakArray, *PYTHON_SCALAR_TYPES}


def _flatten_for_dispatch(tree: Any) -> tuple[list[Any], trees.TreeDef] | None:
    if isinstance(tree, Tracer):
        return None
    leaves, structure = trees.flatten(tree)
    is_plain = all(type(x) in _PLAIN_LEAVES or isinstance(x, np.generic) for x in leaves)
    return (leaves, structure) if is_plain else None


_native.configure_dispatch(
    Array, WeakArray, _flatten_for_dispatch, ambient_trace, options.overrides
)
