"""Options that programs written for JAX pass, and that change no result here."""

import numpy as np
import pytest

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import checkpoint_policies, lax


def test_options_without_effect():
    ad.config.update("jax_platforms", "cpu")
    ad.config.update("jax_default_matmul_precision", "highest")

    @ad.named_scope("square")
    def square(x):
        return jnp.inner(x, x, precision=lax.Precision.HIGHEST)

    x = ad.device_put(np.ones(2), ad.default_backend())
    for policy in (
        checkpoint_policies.dots_saveable,
        checkpoint_policies.save_only_these_names("y"),
    ):
        with ad.default_matmul_precision("float32"):
            assert ad.grad(ad.checkpoint(square, policy=policy))(x).tolist() == [2, 2]


@pytest.mark.parametrize(
    ("name", "value"), [("jax_platforms", "cuda"), ("jax_threefry_partitionable", False)]
)
def test_options_that_cannot_be_followed(name, value):
    with pytest.raises(ValueError, match=name.removeprefix("jax_")):
        ad.config.update(name, value)


def test_keywords_of_custom_rules():
    scale = ad.custom_vjp(lambda x, factor: x * factor, nondiff_argnames=["factor"])
    scale.defvjp(lambda x, k: (x * k, None), lambda k, _, ct: (-k * ct,), optimize_remat=True)
    assert ad.grad(scale)(1.0, factor=3) == -3
