"""The table of rules, each of which translates one of JAX's primitives."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from mlir_ad._ir.types import ArrayType
from mlir_ad._jax import releases
from mlir_ad._jax.releases import Jaxpr
from mlir_ad._jax.values import UnsupportedError

#: A value's marks are a sum of these. It is active if a derivative will be taken through it.
ACTIVE = 1
#: It depends on the tangents of the rule that is being translated, so it may be transposed.
LINEAR = 2
Marks = tuple[int, ...]


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


#: These parameters choose a device, a layout, an algorithm or a name, or only promise something.
_WITHOUT_MEANING = words(
    "accuracy algorithm implementation indices_are_sorted memory_space out_sharding "
    "precision sharding unique_indices unroll weak_type"
)


class Translator(Protocol):
    def run(self, jaxpr: Jaxpr, operands: Sequence[Any], marks: Marks) -> list[Any]: ...

    def expand(self, site: Site, fun: Callable[..., Any], operands: Sequence[Any]) -> list[Any]: ...

    def trace_once(self, site: Site, fun: Callable[..., Any], avals: Sequence[Any]) -> Jaxpr: ...

    def is_zero(self, x: Any) -> bool: ...

    def loop_marks(self, equation: Any, marks: Marks) -> Marks: ...


class Site(NamedTuple):
    """An equation that is being translated."""

    translator: Translator
    equation: Any
    marks: Marks
    results: list[ArrayType]

    @property
    def result(self) -> ArrayType:
        return self.results[0]

    @property
    def is_active(self) -> bool:
        return any(mark & ACTIVE for mark in self.marks)


class Rule(NamedTuple):
    #: `emit(site, *operands, **parameters)` returns an array or a list of them.
    emit: Callable[..., Any]
    #: Those that it takes. None stands for all.
    parameters: frozenset[str] | None
    #: Those that the types of the results tell too.
    implied: frozenset[str]
    #: Whether an equation takes its derivative from JAX. Otherwise our passes find that of `emit`.
    is_derived_by_jax: Callable[[Any], bool]

    def apply(self, site: Site, operands: Sequence[Any]) -> list[Any]:
        params = site.equation.params
        if self.parameters is not None:
            for name in params.keys() - self.parameters - self.implied - _WITHOUT_MEANING:
                if params[name] is not None:
                    raise UnsupportedError(f"its parameter {name}={params[name]!r} is unknown")
            params = {name: params[name] for name in self.parameters if name in params}
        results = self.emit(site, *operands, **params)
        return list(results) if isinstance(results, list | tuple) else [results]


RULES: dict[str, Rule] = {}


def rule(
    names: str, implied: str = "", derived_by_jax: bool | Callable[[Any], bool] = False
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Enters a function for the primitives in `names`. Its keywords are their parameters."""

    def enter(emit: Callable[..., Any]) -> Callable[..., Any]:
        declared = inspect.signature(emit).parameters.values()
        keywords = frozenset(p.name for p in declared if p.kind is p.KEYWORD_ONLY)
        takes_all = any(p.kind is p.VAR_KEYWORD for p in declared)
        test = derived_by_jax if callable(derived_by_jax) else lambda _: bool(derived_by_jax)
        entry = Rule(emit, None if takes_all else keywords, words(implied), test)
        RULES.update(dict.fromkeys(names.split(), entry))
        return emit

    return enter


#: The rules of the primitives that this package defines.
OUR_RULES: dict[Any, Rule] = {}


def find_rule(primitive: Any) -> Rule | None:
    return RULES.get(primitive.name) if releases.is_own(primitive) else OUR_RULES.get(primitive)


def is_derived_by_jax(equation: Any) -> bool:
    found = find_rule(equation.primitive)
    return found is None or found.is_derived_by_jax(equation)


def has_complex_operand(equation: Any) -> bool:
    return equation.invars[0].aval.dtype.kind == "c"


_NEEDS_DEVICES = "it exchanges data between devices, or tells them apart"
#: The public primitives that have no translation, with the reasons.
REFUSED = {
    **dict.fromkeys(
        words(
            "all_gather all_to_all axis_index pmax pmin ppermute psum psum_invariant "
            "ragged_all_to_all"
        ),
        _NEEDS_DEVICES,
    ),
    "custom_lin": "JAX cannot run it either: it is forward mode through a `custom_vjp`",
    **dict.fromkeys(
        ("get", "swap"), "it uses a `Ref` from outside the function; pass and return an array"
    ),
    "rng_uniform": "it draws from a hidden state of XLA; use `jax.random`",
}
