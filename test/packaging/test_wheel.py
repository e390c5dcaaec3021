"""Installs the package as a user would. Each source builds the whole project, for some minutes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SQUARE = "func.func @f(%x: f64) -> f64 {\n%y = arith.mulf %x, %x : f64\nreturn %y : f64\n}"
LIBRARIES_AFTER_A_PARALLEL_CALL = """
import numpy as np, mlir_ad as ad
ad.config.update("threads", 2)
assert ad.jit(lambda x: x @ x)(np.ones((500, 500))).min() == 500
print(open("/proc/self/maps").read())
"""


def run(*command, **options):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.check_output(command, env=environment, text=True, **options)


@pytest.fixture(scope="module", params=["wheel of the sdist", "git"])
def environment(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run(sys.executable, "-m", "venv", folder)
    python, source = folder / "bin/python", f"git+{ROOT.as_uri()}"
    if request.param != "git":
        run(python, "-m", "pip", "install", "build")
        run(python, "-m", "build", "--outdir", folder / "dist", ROOT)
        (source,) = folder.glob("dist/*.whl")
    run(python, "-m", "pip", "install", source, "tqdm")
    return folder


def test_main_example(environment):
    output = run(environment / "bin/python", ROOT / "examples/fashion_mnist.py")
    assert float(re.search(r"accuracy: ([\d.]+)", output)[1]) >= 87


def test_command(environment):
    flags = "--ad-derive=func=f mode=grad", "--ad-pipeline"
    assert "llvm.func @f_grad" in run(environment / "bin/ad-opt", *flags, input=SQUARE)


def test_needs_no_llvm_on_the_machine(environment):
    loaded = run(environment / "bin/python", "-c", LIBRARIES_AFTER_A_PARALLEL_CALL)
    assert not re.search(r"libLLVM|libMLIR|libomp|/llvm-", loaded)


def test_holds_notices_and_registers_its_backend(environment):
    (metadata,) = environment.glob("lib/*/site-packages/mlir_ad-*.dist-info")
    assert "LLVM Exceptions" in (metadata / "licenses/LLVM.txt").read_text()
    assert "mlir_ad = mlir_ad.torch:backend" in (metadata / "entry_points.txt").read_text()
