"""Every array function agrees with JAX in value, dtype, JVP and VJP, and under `vmap`."""

import re

import jax
import jax.scipy.linalg
import jax.scipy.special
import numpy as np
import pytest
from function_table import NUMPY_CASES, OTHER_CASES, arrays_of, as_function, assert_agree, namespace

import mlir_ad as ad

jax.config.update("jax_enable_x64", True)

CASES = NUMPY_CASES + OTHER_CASES

#: Where JAX's derivative is not that of its own value. Finite differences check ours.
NOT_DIFFERENTIATED = {"a.at[i].get()", "a.at[:, k + 7].get()"}


def is_float(x):
    return x.dtype.kind in "fV"


def seeds_like(arrays):
    return [np.cos(np.arange(x.size) + 1).reshape(x.shape).astype(x.dtype) for x in arrays]


def observe(library, case):
    """A function that gives all that is compared, by name."""
    function = as_function(case, namespace(library))

    def observed(*arrays):
        results = {"value": function(*arrays)}
        wrt = [i for i, x in enumerate(arrays) if is_float(x)]

        def floats(*active):
            given = dict(zip(wrt, active, strict=True))
            return [
                y for y in function(*(given.get(i, x) for i, x in enumerate(arrays))) if is_float(y)
            ]

        if wrt and case not in NOT_DIFFERENTIATED:
            primals = [arrays[i] for i in wrt]
            values, results["jvp"] = library.jvp(floats, primals, seeds_like(primals))
            results["vjp"] = library.vjp(floats, *primals)[1](seeds_like(values))
        if arrays:
            xp = library.numpy
            batches = [xp.stack([x, x * 0.75 if is_float(x) else xp.flip(x)], -1) for x in arrays]
            results["vmap"] = library.vmap(function, -1)(*batches)
            results["vmap of one"] = library.vmap(lambda x: function(*arrays[:-1], x), -1)(
                batches[-1]
            )
        return results

    return observed


@pytest.mark.parametrize("case", CASES)
def test_agrees_with_jax(case):
    arrays = arrays_of(case).values()
    got, wanted = (library.jit(observe(library, case))(*arrays) for library in (ad, jax))
    narrowest = min(
        (x.dtype for x in wanted["value"] if is_float(x)), key=lambda d: d.itemsize, default=float
    )
    for what in wanted:
        assert_agree(got[what], wanted[what], what, narrowest)


#: These take no arrays, or have no value under `jit`. `test/python` covers them.
UNTABULATED = """
    bool bool_ broadcast_shapes can_cast complex128 complex64 complexfloating dtype e euler_gamma
    finfo floating from_dlpack iinfo inexact int16 int64 int8 integer isdtype isscalar issubdtype
    nextafter ndarray ndim
    nonzero number pi promote_types result_type shape signedinteger size uint16 uint32 uint64 uint8
    unsignedinteger ConvDimensionNumbers Precision conv_dimension_numbers stop_gradient
"""


def test_table_covers_every_function():
    modules = namespace(ad) | {"xp.linalg": ad.numpy.linalg}
    del modules["np"]
    text = " ".join(CASES)
    missing = [
        f"{prefix}.{name}"
        for prefix, module in modules.items()
        for name in module.__all__
        if name not in UNTABULATED.split() and not re.search(rf"\b{prefix}\.{name}\b", text)
    ]
    assert missing == []


def test_promotion_of_every_pair():
    names = (
        "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 bfloat16 float16 float32 float64"
    )
    kinds = [np.dtype(name) for name in [*names.split(), "complex64", "complex128"]] + [1, 1.0, 1j]
    for a in kinds:
        for b in kinds:
            assert ad.numpy.result_type(a, b) == jax.numpy.result_type(a, b), (a, b)
