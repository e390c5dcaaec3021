"""Models that other tools export, and our output under another compiler."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from export_cases import CASES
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
    features = jax.lax.conv_general_dilated(x, w, (2,), "SAME")
    hidden = jax.nn.relu(features) + np.linspace(0, 1, 32, dtype="f4").reshape(2, 4, 4)
    scores = jnp.tanh(hidden) @ jax.lax.stop_gradient(hidden).swapaxes(1, 2)
    return jnp.sum(jax.nn.logsumexp(scores, axis=-1))


ARGS = [np.random.default_rng(0).normal(size=s).astype("f4") for s in [(4, 3, 3), (2, 3, 8)]]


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


@needs("iree")
@pytest.mark.parametrize(
    ("consumer", "names"),
    [("any", CASES), ("iree", ["embedding", "columns", "many_pairs", "dynamic"])],
)
def test_exported_forms_under_iree(consumer: str, names: list[str]) -> None:
    from iree import compiler, runtime

    cases = {name: CASES[name]() for name in names}
    text = "".join(case.text.replace("@f(", f"private @{name}(") for name, case in cases.items())
    requests = [f"--ad-derive=func={name}" for name in cases]
    derived = ad_opt(text, *requests, f"--ad-differentiate=for={consumer}")
    assert derived.count("iree_linalg_ext.scatter") == (len(cases) if consumer == "iree" else 0)
    binary = compiler.compile_str(derived, target_backends=["llvm-cpu"])
    module = runtime.load_vm_flatbuffer(binary, driver="local-sync")
    for name, case in cases.items():
        values = module[f"{name}_vjp"](*case.args)
        for actual, expected in zip(values[::-1], case.cotangents[::-1], strict=False):
            np.testing.assert_array_equal(actual.to_host(), expected, err_msg=name)
