"""The incomplete gamma and beta functions, as loops over whole arrays.

Their rules take each derivative in a parameter in forward mode, so reverse mode tapes no loop.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from mlir_ad._core.array import Array, ArrayLike
from mlir_ad._ir import incomplete_formulas as formulas
from mlir_ad._ir.formulas import positive
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.types import FLOAT64
from mlir_ad._lax.control import while_loop
from mlir_ad._lax.special import real_operands, scale_by_slope
from mlir_ad._numpy import reductions
from mlir_ad._numpy.creation import full_like
from mlir_ad._numpy.elementwise import strong_multiply
from mlir_ad._numpy.shaping import broadcast_arrays
from mlir_ad._primitives.elementwise import convert, map_all, map_elements
from mlir_ad._transforms.custom_rules import custom_jvp
from mlir_ad._transforms.derivatives import jvp
from mlir_ad._transforms.jit import jit

#: Near the mean, a fraction takes a few times the cube root of its parameter. This serves to 1e12.
_MOST_TERMS = 2**17
#: What a level may add and still be left out. The margin is for the later levels and for slopes.
_TOLERANCES = {True: 2.0**-62, False: 2.0**-34}


@dataclasses.dataclass(frozen=True)
class _Distribution:
    """Formulas of the parameters and then `x`."""

    domain: Callable[..., Scalar]
    start: Callable[..., tuple[Scalar, ...]]
    term: Callable[..., formulas.Term]
    #: Also takes the weight over the fraction.
    finish: Callable[..., Scalar]
    density: Callable[..., Scalar]
    #: Is 0 at the ends of the range, where the density may have a pole.
    distance: Callable[[Any], Any]


_LOWER_GAMMA = _Distribution(
    formulas.gamma_domain,
    formulas.gamma_start,
    formulas.gamma_term,
    formulas.lower_gamma,
    formulas.gamma_density,
    lambda x: x,
)
_UPPER_GAMMA = dataclasses.replace(
    _LOWER_GAMMA, finish=formulas.upper_gamma, density=lambda a, x: -formulas.gamma_density(a, x)
)
_BETA = _Distribution(
    formulas.beta_domain,
    formulas.beta_start,
    formulas.beta_term,
    formulas.lower_beta,
    formulas.beta_density,
    lambda x: x * (1 - x),
)


def _first_bound(weight: Scalar) -> Scalar:
    return (weight > 0).select(1, weight.like(0))


def _quotient(weight: Scalar, fraction: Scalar, bound: Scalar) -> Scalar:
    """A fraction that has not converged gives NaN."""
    return weight / positive(fraction) * (bound > 0).select(math.nan, weight.like(1))


def _evaluate(distribution: _Distribution, is_double: bool, levels: int, *arguments: Any) -> Any:
    weight, total, *parameters = map_all("fraction", distribution.start, arguments)
    advance = functools.partial(formulas.advance, distribution.term, _TOLERANCES[is_double], levels)

    def goes_on(state: Any) -> Any:
        return (state[0] < _MOST_TERMS) & reductions.any(state[-1] > 0)

    def step(state: Any) -> Any:
        return state[0] + levels, *map_all("fraction", advance, [*state, *parameters])

    bound = map_elements("fraction", _first_bound, weight)
    start = 1.0, total, full_like(total, 0), full_like(total, -1), bound
    _, total, _, _, bound = while_loop(goes_on, step, start)
    quotient = map_elements("fraction", _quotient, weight, total, bound)
    return map_elements("fraction", distribution.finish, *arguments, quotient)


def _differentiate(function: Callable[..., Any], positions: Sequence[int], *arguments: Any) -> Any:
    if not positions:
        return function(*arguments)
    at = positions[0]

    def along(x: Any) -> Any:
        return _differentiate(function, positions[1:], *arguments[:at], x, *arguments[at + 1 :])

    return jvp(along, (arguments[at],), (full_like(arguments[at], 1),))[1]


@functools.cache
def _partial(distribution: _Distribution, is_double: bool, *positions: int) -> Any:
    """The derivative in the parameters at `positions`, of float64 arrays of one shape.

    Outside `jit`, a rule would run as Python, where its pole is not seen.
    """

    def derived(function: Callable[..., Any]) -> Any:
        def incomplete_function(*arguments: Any) -> Any:
            undefined = map_elements("domain", distribution.domain, *arguments)
            return _differentiate(function, positions, *arguments) + undefined

        return incomplete_function

    # A step takes as many levels as fit one kernel, for fewer passes over memory.
    levels = 2 if positions else 4
    function = custom_jvp(derived(functools.partial(_evaluate, distribution, is_double, levels)))
    density = derived(functools.partial(map_elements, "density", distribution.density))

    @function.defjvp
    def rule(primals: Any, tangents: Any) -> tuple[Any, Any]:
        in_x = density(*primals), distribution.distance(primals[-1])
        change = scale_by_slope(tangents[-1], *in_x)
        for at, tangent in enumerate(tangents[:-1]):
            slope = _partial(distribution, is_double, *sorted([*positions, at]))(*primals)
            change = change + strong_multiply(tangent, slope)
        return function(*primals), change

    return jit(function)


def _apply(name: str, distribution: _Distribution, args: Any, *positions: int) -> Array:
    operands, type = real_operands(name, *args)
    wide = broadcast_arrays(*(convert(x, FLOAT64) for x in operands))
    result = _partial(distribution, type.dtype == FLOAT64, *positions)(*wide)
    return convert(result, type.dtype, type.weak)


def igamma(a: ArrayLike, x: ArrayLike) -> Array:
    """The regularized lower incomplete gamma function."""
    return _apply("igamma", _LOWER_GAMMA, (a, x))


def igammac(a: ArrayLike, x: ArrayLike) -> Array:
    """`1 - igamma(a, x)`, accurate where it is small."""
    return _apply("igammac", _UPPER_GAMMA, (a, x))


def igamma_grad_a(a: ArrayLike, x: ArrayLike) -> Array:
    """The derivative of `igamma` in `a`."""
    return _apply("igamma_grad_a", _LOWER_GAMMA, (a, x), 0)


def betainc(a: ArrayLike, b: ArrayLike, x: ArrayLike) -> Array:
    """The regularized incomplete beta function."""
    return _apply("betainc", _BETA, (a, b, x))
