"""f16 and bf16 on processors that have no instructions for them."""

import platform

import ml_dtypes
import numpy as np
import pytest

import mlir_ad as ad
import mlir_ad.numpy as xp

X86 = ["", "x86-64", "x86-64-v3"]
CPUS = X86 if platform.machine() == "x86_64" else [""]
FUNCTIONS = {
    "narrow": lambda np, x, wide: wide.astype(x.dtype),
    "widen": lambda np, x, wide: x.astype(wide.dtype) + wide,
    "product": lambda np, x, wide: x * x,
    "select": lambda np, x, wide: np.where(wide > 0, x, x[::-1]),
    "transpose": lambda np, x, wide: x.T,
    "gather": lambda np, x, wide: x[(wide[0] > 0).astype(np.int32)],
    "maximum": lambda np, x, wide: np.max(x, axis=1),
    "scalar": lambda np, x, wide: np.where(wide[0, 0] > 0, x[1, 2], x[2, 1]),
}


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("dynamic", [False, True])
def test_bits_match_numpy(dynamic, dtype, cpu):
    x, wide = np.random.default_rng(0).normal(size=(2, 19, 37))
    x = x.astype(dtype)

    def results(np, x, wide):
        return {name: function(np, x, wide) for name, function in FUNCTIONS.items()}

    axes = {"dynamic_axes": {"rows": 0, "columns": 1}} if dynamic else {}
    with ad.config.override(cpu=cpu):
        got = ad.jit(lambda x, wide: results(xp, x, wide), **axes)(x, wide)
    for name, want in results(np, x, wide).items():
        np.testing.assert_array_equal(np.asarray(got[name]), want, err_msg=name)
