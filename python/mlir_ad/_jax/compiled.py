"""The functions that `jit` and `grad` return."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax

from mlir_ad import _native
from mlir_ad._core import options, order, trees
from mlir_ad._core.array import Tracer
from mlir_ad._core.staging import label_of, stage
from mlir_ad._ir.function import link
from mlir_ad._ir.types import ArrayType
from mlir_ad._jax import arrays, programs, releases, wrapping
from mlir_ad._jax.programs import Arguments, Gradient, Program
from mlir_ad._transforms.jit import Jitted, complete_static, jit
from mlir_ad._transforms.lowered import KernelProfile, LeafNumber, Lowered, Traced


class _Linked(NamedTuple):
    traced: Traced
    build_result: Callable[[list[Any]], Any]


class Compiled(_native.Dispatcher):
    """A function of JAX, or its gradient. The base class runs the calls whose code is known."""

    def __init__(
        self,
        fun: Callable[..., Any],
        gradient: Gradient | None,
        static_argnums: int | Iterable[int] | None = None,
        static_argnames: str | Iterable[str] | None = None,
        profile: bool = False,
    ) -> None:
        self._positions, self._names = complete_static(fun, static_argnums, static_argnames)
        super().__init__(self._positions, self._names, True, False)
        self._serve_library(releases.flatten, arrays.READERS, releases.CONTEXTS)
        functools.update_wrapper(self, fun, updated=())
        self._fun, self._gradient, self._profiles = fun, gradient, profile
        self._programs: dict[Any, Program] = {}
        self._modules: dict[Any, _Linked] = {}
        self._staged: dict[Any, Jitted] = {}
        self._inlined = jax.jit(fun, static_argnums=self._positions, static_argnames=self._names)
        Jitted._instances.add(self)  # type: ignore[arg-type]

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<mlir_ad.jax.{'grad' if self._gradient else 'jit'} of {self._fun!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self._fun, self._gradient, self._positions, self._names, self._profiles)

    def lower(self, *args: Any, **kwargs: Any) -> Lowered:
        """Traces the function for these arguments, or for anything with their shapes and dtypes."""
        arguments, avals = self._take_apart(args, kwargs)
        linked = self._link(arguments, avals)
        if linked is None:
            raise TypeError(f"cannot lower {label_of(self._fun)}, which closes over a traced value")
        numbered = arguments.rebuild([*map(LeafNumber, range(len(avals)))])
        return Lowered(linked.traced, options.current(), self, numbered)

    def profile(self) -> list[KernelProfile]:
        """The time of each kernel so far, slowest first. It needs `profile=True`."""
        if not self._profiles:
            raise ValueError("this function was not made with profile=True")
        rows = [row for linked in [*self._modules.values()] for row in linked.traced.profile()]
        return sorted(rows, key=lambda row: -row.seconds)

    def clear_cache(self) -> None:
        """Forgets every trace and its machine code."""
        self._forget()
        for cache in (self._programs, self._modules, self._staged):
            cache.clear()

    def _take_apart(
        self, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Arguments, list[Any]]:
        count, label = len(args), label_of(self._fun)
        static: dict[Any, Any] = {
            n % count: args[n] for n in self._positions if -count <= n < count
        }
        static |= {name: value for name, value in kwargs.items() if name in self._names}
        try:
            hash(tuple(static.values()))
        except TypeError as error:
            raise ValueError(f"a static argument of {label} cannot be hashed: {error}") from None
        arguments = Arguments.split(args, kwargs, static)
        try:
            return arguments, [*map(arrays.aval_of, arguments.leaves)]
        except TypeError as error:
            raise TypeError(
                f"bad argument for {label}: {error}. An argument that is not made of arrays must "
                "be named in static_argnums or static_argnames."
            ) from None

    @staticmethod
    def _key(arguments: Arguments, avals: Sequence[Any]) -> Any:
        return arguments[1:], tuple(avals), releases.CONTEXTS[0]()

    def _program(self, arguments: Arguments, avals: Sequence[Any]) -> Program:
        key = self._key(arguments, avals)
        if key in self._programs:
            return self._programs[key]
        program = (self._gradient or programs.plain)(
            self._fun, arguments._replace(leaves=[]), avals
        )
        return program if program.closed_over else self._programs.setdefault(key, program)

    def _link(self, arguments: Arguments, avals: Sequence[Any]) -> _Linked | None:
        given = [*map(arrays.argument_type, arguments.leaves, avals)]
        key = self._key(arguments, avals), tuple(given)
        if key not in self._modules:
            program = self._program(arguments, avals)
            if program.closed_over:
                return None
            self._modules.setdefault(key, self._translate(program, arguments, avals, given))
        return self._modules[key]

    def _translate(
        self, program: Program, arguments: Arguments, avals: Sequence[Any], given: list[ArrayType]
    ) -> _Linked:
        with order.shifted(-order.peek()):
            try:
                (function, captures), _ = stage("jit", program.run, given, embeds=True)
            except jax.errors.UnexpectedTracerError:
                if not self._gradient:
                    raise
                # A rule that closes over a traced value works only inside JAX's own derivative.
                program = programs.plain(self._gradient.by_jax(self._fun), arguments, avals)
                (function, captures), _ = stage("jit", program.run, given, embeds=True)
        types = function.argument_types, function.result_types
        structure = trees.flatten([*range(len(program.outputs))])[1]
        traced = Traced(link(function), *types, captures, structure, self._profiles)
        return _Linked(traced, arrays.result_builder(program.outputs, program.structure))

    def _prepare(self, /, *args: Any, **kwargs: Any) -> tuple[Any, ...] | None:
        if releases.is_tracing() or jax.config.jax_disable_jit:
            return None
        arguments, avals = self._take_apart(args, kwargs)
        if any(aval.dtype == jax.dtypes.float0 for aval in avals):
            return None
        if (linked := self._link(arguments, avals)) is None:
            return None
        program = linked.traced.program(options.current())
        return program, tuple(linked.traced.captures), linked.build_result, None

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        arguments, avals = self._take_apart(args, kwargs)
        if any(isinstance(x, Tracer) for x in arguments.leaves):
            return self.call_as_ours(*args, **kwargs)
        if jax.config.jax_disable_jit:
            return (self._gradient.by_jax(self._fun) if self._gradient else self._fun)(
                *args, **kwargs
            )
        if not releases.is_tracing() and (linked := self._link(arguments, avals)):
            operands = map(arrays.as_operand, arguments.leaves, avals)
            program = linked.traced.program(options.current())
            return linked.build_result(program(*operands, *linked.traced.captures))
        if not self._gradient:
            return self._inlined(*args, **kwargs)
        try:
            return wrapping.call_program(self._program(arguments, avals), arguments.leaves)
        except jax.errors.UnexpectedTracerError:
            return self._gradient.by_jax(self._fun)(*args, **kwargs)

    def call_as_ours(self, /, *args: Any, **kwargs: Any) -> Any:
        """A call that takes and returns our arrays, and that our transformations see through."""
        arguments, avals = self._take_apart(args, kwargs)
        program, key = self._program(arguments, avals), self._key(arguments, avals)
        if program.closed_over:
            raise TypeError(
                f"{label_of(self._fun)} closes over a value that JAX traces; pass it as an argument"
            )
        operands = [*map(arrays.as_operand, arguments.leaves, avals)]
        if key not in self._staged:
            self._staged[key] = jit(program.run)
        results = self._staged[key](*operands)
        return program.structure.unflatten(map(arrays.from_words, results, program.outputs))
