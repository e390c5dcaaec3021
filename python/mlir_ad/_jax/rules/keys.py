"""Random numbers. JAX's own functions turn keys into bits, so every draw is the one it makes."""

import math
from typing import Any

from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.types import UINT32, UINT64
from mlir_ad._jax import releases
from mlir_ad._jax.table import Site, rule
from mlir_ad._jax.values import from_physical, join_words, split_words, to_physical
from mlir_ad._primitives import layout
from mlir_ad._primitives.elementwise import iota, map_all
from mlir_ad.random import _threefry


@rule("random_wrap", implied="impl")
def _wrap(site: Site, words: Any) -> Any:
    return join_words(words)


@rule("random_unwrap")
def _unwrap(site: Site, keys: Any) -> Any:
    return split_words(keys)


@rule("random_bits random_fold_in random_poisson random_seed random_split raw_bits")
@rule("random_gamma random_gamma_grad", derived_by_jax=True)
def _on_words(site: Site, *operands: Any, **params: Any) -> Any:
    equation = site.equation
    inputs, outputs = ([x.aval for x in atoms] for atoms in (equation.invars, equation.outvars))
    avals = [*map(releases.physical, inputs)]
    jaxpr = site.translator.trace_once(site, releases.key_expansion(equation), avals)
    results = site.translator.run(jaxpr, [*map(to_physical, operands, inputs)], (0,) * len(inputs))
    return [*map(from_physical, results, outputs)]


def _hash(first: Scalar, second: Scalar, high: Scalar, low: Scalar) -> tuple[Scalar, Scalar]:
    return _threefry(first, second, (high.astype(UINT64) << 32) | low.astype(UINT64))


@rule("threefry2x32")
def _threefry2x32(site: Site, *operands: Any) -> Any:
    return map_all("threefry", _hash, operands)


def _halves(count: Scalar) -> tuple[Scalar, Scalar]:
    return (count >> 32).astype(UINT32), count.astype(UINT32)


@rule("iota_2x32_shape", implied="shape")
def _counters(site: Site) -> Any:
    shape = site.result.shape
    return map_all("counters", _halves, [layout.reshape(iota((math.prod(shape),), 0), shape)])
