"""What the passes have to say reaches Python."""

import warnings

import numpy as np
import pytest

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import lax


def checkpointed(step):
    def total(x):
        return lax.scan(lambda s, _: (step(s), None), x, length=9, checkpoint="sqrt")[0].sum()

    return ad.jit(ad.grad(total))


def test_checkpoint_that_a_side_effect_prevents(capsys):
    def step(s):
        ad.debug.print("step")
        return 2 * s

    with pytest.warns(RuntimeWarning, match=r"test_warnings.py:\d+: .*has side effects"):
        assert checkpointed(step)(np.ones(2)).tolist() == [512, 512]
    assert capsys.readouterr().out == "step\n" * 9


def test_pure_callback_is_repeated():
    calls = []

    def two(s):
        calls.append(s)
        return np.full_like(s, 2)

    with warnings.catch_warnings(action="error"):
        gradient = checkpointed(lambda s: s * ad.pure_callback(two, s, lax.stop_gradient(s)))
        assert gradient(jnp.ones(2)).tolist() == [512, 512]
    assert len(calls) > 9
