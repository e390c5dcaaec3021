import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from running_examples import EXAMPLES, numbers_after, run_example


@pytest.mark.skipif(
    not Path("/usr/share/datasets/fashion-mnist").exists(), reason="needs dataset-fashion-mnist"
)
def test_fashion_mnist():
    assert numbers_after("test accuracy:", run_example("fashion_mnist.py"))[0] >= 87


def test_ode_fit():
    np.testing.assert_allclose(
        numbers_after("fitted rates:", run_example("ode_fit.py")), [1.5, 1, 3, 1], rtol=0.02
    )


def test_transformer():
    output = run_example("transformer.py", "--steps=60")
    assert numbers_after("after:", output)[0] < numbers_after("before:", output)[0] - 1


def test_semismooth_newton():
    output = run_example("semismooth_newton.py")
    assert numbers_after("starts on", output)[0] > 0
    assert numbers_after("final residual:", output)[0] < 1e-10


def test_sparse_least_squares():
    assert numbers_after("largest residual:", run_example("sparse_least_squares.py"))[0] < 1e-6


def test_implicit_derivative():
    output = run_example("implicit_derivative.py")
    np.testing.assert_allclose(
        numbers_after("implicit:", output), numbers_after("differences:", output), atol=2e-6
    )


def test_kinship():
    assert "grandparent(x, z) <- parent(x, y), parent(y, z)" in run_example("kinship.py")


def test_named_gradients():
    assert len(numbers_after("gradient norms:", output := run_example("named_gradients.py"))) == 4
    assert numbers_after("gradient norms:", output) == sorted(
        numbers_after("gradient norms:", output)
    )


def test_kalman_filter_in_c(tmp_path):
    run_example("kalman/save.py", tmp_path / "kalman.o")
    header = (tmp_path / "kalman.h").read_text()
    assert re.search(
        r"\*noise_kick,\s+const double \*noise_sensor,\s+const double \*positions", header
    )
    command = ["clang-22", "-I.", EXAMPLES / "kalman/fit.c", "kalman.o", "-lm"]
    subprocess.run(command, cwd=tmp_path, check=True)
    output = subprocess.check_output(tmp_path / "a.out", text=True)
    np.testing.assert_allclose(numbers_after("deviations:", output), [0.2, 1.5], rtol=0.03)
