"""Models that other tools export, and our output under another compiler."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from stock_tools import ad_opt, execute, run_tool


def needs(*modules: str) -> pytest.MarkDecorator:
    missing = [name for name in modules if importlib.util.find_spec(name) is None]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


@needs("torch_mlir", "timm", "transformers")
def test_small_torch_models() -> None:
    example = Path(__file__).parents[2] / "examples/torch_models.py"
    subprocess.run([sys.executable, example, "--small", "resnet18", "distilgpt2"], check=True)


def loss(w, x):
    hidden = jax.lax.conv(x, w, (2,), "SAME")
    return jnp.sum(jax.nn.logsumexp(jnp.tanh(hidden) @ hidden.swapaxes(1, 2), axis=-1))


ARGS = [np.random.default_rng(0).normal(size=s).astype("f4") for s in [(4, 3, 3), (2, 3, 8)]]


def differentiate_stablehlo() -> str:
    iree_opt = Path(sys.executable).with_name("iree-opt")
    stablehlo = jax.jit(loss).lower(*ARGS).as_text()
    linalg = run_tool(iree_opt, "--iree-stablehlo-input-transformation-pipeline", text=stablehlo)
    return ad_opt(linalg, "--ad-derive=func=main mode=grad", "--ad-differentiate")


def assert_matches_jax(gradients) -> None:
    for actual, expected in zip(gradients, jax.grad(loss, (0, 1))(*ARGS), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())


@needs("iree")
def test_stablehlo_from_jax() -> None:
    derived = differentiate_stablehlo().replace("@main(", "@loss(")
    assert_matches_jax(execute(derived, [("main_grad", ARGS)])[0])


@needs("iree")
def test_derived_code_runs_under_iree() -> None:
    from iree import compiler, runtime

    binary = compiler.compile_str(differentiate_stablehlo(), target_backends=["llvm-cpu"])
    module = runtime.load_vm_flatbuffer(binary, driver="local-sync")
    assert_matches_jax([gradient.to_host() for gradient in module.main_grad(*ARGS)])
