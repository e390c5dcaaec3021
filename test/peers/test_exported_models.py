"""Models that other tools export, and our output under another compiler."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from stock_tools import ad_opt, execute

import mlir_ad.jax


def needs(*modules: str) -> pytest.MarkDecorator:
    missing = [name for name in modules if importlib.util.find_spec(name) is None]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


@needs("torch", "timm", "transformers")
def test_small_torch_models() -> None:
    example = Path(__file__).parents[2] / "examples/torch_models.py"
    subprocess.run([sys.executable, example, "--small", "resnet18", "distilgpt2"], check=True)


def loss(w, x):
    features = jax.lax.conv_general_dilated(x, w, (2,), "SAME", None, None, ("NWC", "WIO", "NWC"))
    hidden = jax.nn.relu(features) + np.linspace(0, 1, 32, dtype="f4").reshape(2, 4, 4)
    scores = jnp.tanh(hidden) @ jax.lax.stop_gradient(hidden).swapaxes(1, 2)
    return jnp.sum(jax.nn.logsumexp(scores, axis=-1))


ARGS = [np.random.default_rng(0).normal(size=s).astype("f4") for s in [(3, 3, 4), (2, 8, 3)]]


def differentiate(name: str) -> str:
    text = mlir_ad.jax.to_mlir(loss, *ARGS, name=name)
    return ad_opt(text, f"--ad-derive=func={name} mode=grad", "--ad-differentiate")


def assert_matches_jax(gradients) -> None:
    for actual, expected in zip(gradients, jax.grad(loss, (0, 1))(*ARGS), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())


def test_mlir_from_jax() -> None:
    assert_matches_jax(execute(differentiate("loss"), [("loss_grad", ARGS)])[0])


@needs("iree")
def test_derived_code_runs_under_iree() -> None:
    from iree import compiler, runtime

    binary = compiler.compile_str(differentiate("main"), target_backends=["llvm-cpu"])
    module = runtime.load_vm_flatbuffer(binary, driver="local-sync")
    assert_matches_jax([gradient.to_host() for gradient in module.main_grad(*ARGS)])
