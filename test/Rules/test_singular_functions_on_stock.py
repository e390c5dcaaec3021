"""The random functions with poles and kinks, differentiated by ad-opt and run by stock MLIR."""

import os
import re

import numpy as np
import pytest
from singular_functions import POINTS, differentiate, evaluate, make
from stock_tools import ad_opt, execute

import mlir_ad as ad
import mlir_ad.numpy as jnp

SEEDS = range(*map(int, os.environ.get("MLIR_AD_SEEDS", "100:130").split(":")))
MODES = [["grad"], ["jvp"], ["grad", "grad"], ["grad", "jvp"]]


@pytest.mark.parametrize("seed", SEEDS)
def test_right_or_nan(seed):
    tree, flags, calls = make(seed), [], []
    traced = ad.jit(lambda x, y: evaluate(jnp, tree, x, y) + 0 * x).lower(0.0, 0.0).as_text()
    for modes in MODES:
        name = "_".join(["f", *modes[:-1]])
        flags.append(f"--ad-derive=func={name} mode={modes[-1]} wrt=0")
        calls += [(f"{name}_{modes[-1]}", [*p, 1][: 2 + ("jvp" in modes)]) for p in POINTS]
    text = re.sub(r"func\.func @\w+", "func.func @f", traced)
    results = iter(execute(ad_opt(text, *flags, "--ad-differentiate"), calls))
    for modes in MODES:
        for point in POINTS:
            got, truth = next(results)[-1], differentiate(tree, point, len(modes))
            if truth and not truth.exception:
                assert np.isnan(got) or np.isclose(got, truth.value), (tree, point, modes)
