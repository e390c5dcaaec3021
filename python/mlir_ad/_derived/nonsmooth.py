"""Kinks, and the generalized Jacobians there."""

import bisect
import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mlir_ad._core import containers as tree, options, order, trees
from mlir_ad._core.array import Tracer, to_operand, type_of, wrap
from mlir_ad._core.compilation import source_of
from mlir_ad._core.staging import label_of, stage
from mlir_ad._derived.jacobians import jacfwd, jacrev
from mlir_ad._derived.loading import LoadedFunction
from mlir_ad._ir.function import Library, digest, link
from mlir_ad._ir.types import ArrayType, is_inexact
from mlir_ad._transforms.batching import vmap
from mlir_ad._transforms.derivatives import require_callable, vjp
from mlir_ad._transforms.jit import jit

#: Bounds the memory of one batch of Jacobians.
_CHOICES_AT_A_TIME = 64


class Kink(NamedTuple):
    """One element of an `abs`, a `max`, a `min` or a comparison, at one point."""

    #: "abs", "max", "min" or "comparison". `relu`, `sign` and `where` hold comparisons.
    operation: str
    #: The file and line.
    location: str
    #: The steps of the loops and batches around the operation, then its element.
    element: tuple[int, ...]
    #: The switching value: `x` for `abs(x)`, and otherwise the first operand less the second.
    value: float
    #: The sign of that value. It is 0 exactly on the kink, where the tie rule applies.
    branch: int
    #: Its place among all the kinks of the function, which is the same at every point.
    number: int


Signs = Mapping[Kink | int, int]


class _Exposed:
    """A function for one type of arguments, with its branches as data."""

    def __init__(
        self, fun: Callable[..., Any], structure: trees.TreeDef, types: Sequence[ArrayType]
    ) -> None:
        def flat_function(*leaves: Any) -> Any:
            return fun(*trees.unflatten(structure, leaves))

        flat_function.__name__ = label_of(fun)
        with order.shifted(1):
            (function, self._captures), self._result = stage(
                "kinks", flat_function, types, embeds=True
            )
        if any(isinstance(x, Tracer) for x in self._captures):
            raise TypeError(f"{label_of(fun)} closes over a traced value; pass it as an argument")
        module = link(function, is_library=True)
        wrt = [i for i in range(structure.child(0).num_leaves) if is_inexact(types[i].dtype)]
        suffix = f"_{digest(module.entry, repr(wrt))}"
        bytecode, descriptions, self.sites = source_of(module, options.current()).expose_kinks(
            wrt, suffix
        )
        library = Library(suffix, bytecode, tuple(module.host_functions))
        functions = {f.name: LoadedFunction(None, library, f) for f in descriptions}
        self._switching, self._forced = (
            functions[f"{module.entry}_{name}"] for name in ("switching", "forced")
        )
        self.starts = [0, *itertools.accumulate(math.prod(shape) for *_, shape in self.sites)]

        outputs, inputs = (
            sum(math.prod(t.shape) for t in ts)
            for ts in (function.result_types, [types[i] for i in wrt])
        )
        jacobian = (jacrev if outputs < inputs else jacfwd)(self.forced, argnums=1)
        self.jacobian = jit(jacobian)
        self.jacobians = jit(lambda signs, *args: vmap(lambda each: jacobian(each, *args))(signs))
        self.compiled = jit(self.forced)

    def forced(self, signs: Any, *args: Any) -> Any:
        results = tree.leaves(self._forced(*tree.leaves(args), *self._captures, signs))
        return trees.unflatten(self._result, results)

    def find(self, args: Sequence[Any], tolerance: float) -> list[Kink]:
        if not tolerance >= 0:
            raise ValueError(f"the tolerance cannot be negative, but is {tolerance}")
        results = tree.leaves(self._switching(*tree.leaves(args), *self._captures))
        values = np.concatenate([np.zeros(0), *map(np.ravel, results)])

        def describe(number: int) -> Kink:
            site = bisect.bisect(self.starts, number) - 1
            operation, location, shape = self.sites[site]
            element = tuple(map(int, np.unravel_index(number - self.starts[site], shape)))
            return Kink(
                operation,
                location,
                element,
                float(values[number]),
                int(np.sign(values[number])),
                number,
            )

        return [
            *map(
                describe, np.flatnonzero(np.isfinite(values) & (abs(values) <= tolerance)).tolist()
            )
        ]

    def sign_array(self, signs: Signs) -> np.ndarray:
        array = np.zeros(self.starts[-1], np.int8)
        for kink, sign in signs.items():
            number = kink.number if isinstance(kink, Kink) else kink
            if sign not in (-1, 1) or not 0 <= number < len(array):
                raise ValueError(
                    f"expected one of {len(array)} kinks with a sign of 1 or -1, "
                    f"but got {kink}: {sign}"
                )
            array[number] = sign
        return array


def _exposer(name: str, fun: Callable[..., Any]) -> Callable[[Sequence[Any]], tuple[_Exposed, Any]]:
    require_callable(fun, name)
    exposed = functools.cache(functools.partial(_Exposed, fun))

    def expose(args: Sequence[Any]) -> tuple[_Exposed, Any]:
        args = tree.map(to_operand, tuple(args))
        leaves, structure = trees.flatten(args)
        return exposed(structure, tuple(map(type_of, leaves))), args

    return expose


def find_kinks(fun: Callable[..., Any], *, tolerance: float = 0.0) -> Callable[..., list[Kink]]:
    """Makes a function of `(x, *args)` that lists the kinks in `x` that the point lies on.

    A kink counts if its switching value is within `tolerance` of 0. `fun` is traced as by `jit`.
    """
    expose = _exposer("find_kinks", fun)

    def find(x: Any, /, *args: Any) -> list[Kink]:
        exposed, args = expose([x, *args])
        return exposed.find(args, tolerance)

    return find


def limiting_jacobian(fun: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a function of `(x, signs, *args)` that gives the Jacobian of one smooth piece.

    `signs` maps kinks to 1 or -1: the side of each on which the piece lies. Other kinks take the
    branch that the point is on. Other signs compile nothing new.
    """
    expose = _exposer("limiting_jacobian", fun)

    def jacobian(x: Any, signs: Signs, /, *args: Any) -> Any:
        exposed, args = expose([x, *args])
        return exposed.jacobian(exposed.sign_array(signs), *args)

    return jacobian


def limiting_vjp(fun: Callable[..., Any]) -> Callable[..., tuple[Any, Any]]:
    """Like `limiting_jacobian`, but the new function returns the piece's value and its pullback."""
    expose = _exposer("limiting_vjp", fun)

    def linearize(x: Any, signs: Signs, /, *args: Any) -> tuple[Any, ...]:
        exposed, (x, *rest) = expose([x, *args])
        return vjp(lambda x: exposed.compiled(exposed.sign_array(signs), x, *rest), x)

    return linearize


def clarke_jacobian(
    fun: Callable[..., Any], *, tolerance: float = 0.0, max_kinks: int = 20
) -> Callable[..., Any]:
    """Makes a function of `(x, *args)` that stacks the limiting Jacobians on a first axis.

    There is one for each of the 2**k choices of signs at the k kinks that `find_kinks` lists, in
    the order of `itertools.product([-1, 1], repeat=k)`. Their convex hull contains the Clarke
    Jacobian, and equals it when the gradients of the switching values are independent.
    """
    expose = _exposer("clarke_jacobian", fun)

    def jacobians(x: Any, /, *args: Any) -> Any:
        exposed, args = expose([x, *args])
        numbers = [kink.number for kink in exposed.find(args, tolerance)]
        if len(numbers) > max_kinks:
            raise ValueError(
                f"the point lies on {len(numbers)} kinks, more than max_kinks={max_kinks}, and has "
                f"2**{len(numbers)} limiting Jacobians. Use limiting_jacobian for some of them."
            )
        count = 2 ** len(numbers)
        signs = np.zeros((min(count, _CHOICES_AT_A_TIME), exposed.starts[-1]), np.int8)
        batches = []
        for choices in np.arange(count).reshape(-1, len(signs), 1):
            signs[:, numbers] = (choices >> np.arange(len(numbers))[::-1]) % 2 * 2 - 1
            batches.append(exposed.jacobians(signs, *args))
        return tree.map(lambda *parts: wrap(np.concatenate(parts)), *batches)

    return jacobians
