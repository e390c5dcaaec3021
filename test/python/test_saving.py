import subprocess

import numpy as np
import pytest

import mlir_ad as ad
import mlir_ad.numpy as jnp

CALLER = """
#include "loss.h"
int main(void) {
  AdSession session = {0};
  double x[20] = {[19] = 2}, value, gradient[20];
  if (ad_loss(&session, x, &value, gradient) != AD_OK)
    return 1;
  printf("%g %g", value, gradient[19]);
  adClose(&session);
}
"""


def test_c_program_calls_a_saved_gradient(tmp_path):
    weights = np.arange(20.0)
    ad.jit(ad.value_and_grad(lambda x: weights @ x**3)).lower(weights).save(tmp_path / "loss.o")
    (tmp_path / "main.c").write_text(CALLER)
    subprocess.run(["clang-22", "main.c", "loss.o", "-lm"], cwd=tmp_path, check=True)
    assert subprocess.check_output(tmp_path / "a.out") == b"152 228"


def test_special_functions_need_no_python(tmp_path):
    def loss(x):
        return (ad.lax.igamma(2.0, x + 1) + ad.lax.bessel_i0e(x) + ad.lax.polygamma(1, x + 1)).sum()

    both, x = ad.jit(ad.value_and_grad(loss)), np.append(np.zeros(19), 2)
    both.lower(x).save(tmp_path / "loss.o")
    (tmp_path / "main.c").write_text(CALLER)
    subprocess.run(["clang-22", "main.c", "loss.o", "-lm"], cwd=tmp_path, check=True)
    value, gradient = both(x)
    assert subprocess.check_output(tmp_path / "a.out") == b"%g %g" % (value, gradient[19])


def test_what_cannot_be_saved(tmp_path):
    with pytest.raises(ValueError, match="name of a C function"):
        ad.jit(ad.numpy.sin).lower(1.0).save(tmp_path / "not a name.o")
    with pytest.raises(ad.errors.CompileError, match="host"):
        ad.jit(ad.numpy.linalg.inv).lower(np.eye(2)).save(tmp_path / "inverse.o")


def test_header_that_someone_else_wrote_is_kept(tmp_path):
    lowered, header = ad.jit(jnp.sin).lower(1.0), tmp_path / "loss.h"
    header.write_text("double loss(double x);\n")
    with pytest.raises(ad.errors.CompileError, match=r"loss\.h', which mlir-ad did not write"):
        lowered.save(tmp_path / "loss.o")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["double loss(double x);\n"]
    header.unlink()
    for _ in range(2):
        lowered.save(tmp_path / "loss.o")
    assert "ad_loss" in header.read_text()
