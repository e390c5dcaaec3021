"""Every array function, against NumPy and finite differences, eagerly and under `jit`."""

import numpy as np
import pytest
from function_table import NUMPY_CASES, OTHER_CASES, arrays_of, as_function, assert_agree, namespace

import mlir_ad as ad


def ours(case):
    return as_function(case, namespace(ad)), [*map(ad.numpy.asarray, arrays_of(case).values())]


@pytest.mark.parametrize("case", NUMPY_CASES)
def test_value_is_numpys(case):
    function, arrays = ours(case)
    got = function(*arrays)
    wanted = as_function(case, {"xp": np, "np": np})(*arrays_of(case).values())
    # The dtypes are JAX's, and the tests against JAX check them.
    assert_agree(
        got, [np.asarray(y).astype(x.dtype) for x, y in zip(got, wanted, strict=True)], case
    )


@pytest.mark.parametrize("case", NUMPY_CASES + OTHER_CASES)
def test_derivative_matches_differences(case):
    function, arrays = ours(case)
    values = function(*arrays)
    assert_agree(ad.jit(function)(*arrays), values, "jit and eager")
    wrt = [i for i, x in enumerate(arrays) if x.dtype == np.float64 and np.isfinite(x).all()]
    smooth = [i for i, y in enumerate(values) if y.dtype == np.float64]
    if not wrt or not smooth:
        return

    def restricted(*active):
        given = dict(zip(wrt, active, strict=True))
        results = function(*(given.get(i, x) for i, x in enumerate(arrays)))
        return [ad.numpy.where(np.isnan(values[i]), 0, results[i]) for i in smooth]

    ad.check_grads(restricted, [arrays[i] for i in wrt], eps=1e-6)
