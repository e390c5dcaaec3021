import re
import shutil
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
        ad.jit(lambda x: ad.pure_callback(np.sin, x, x)).lower(np.eye(2)).save(tmp_path / "sine.o")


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


def test_parameters_whose_names_c_has_taken(tmp_path):
    def function(int, I, session, x, x_size0, größe, *rest):  # noqa: E741
        return int + I + session + x.sum() + x_size0 + größe + rest[0]

    saved = ad.jit(function, dynamic_axes=(None, None, None, 0, None, None, None))
    saved.lower(1.0, 1.0, 1.0, np.ones(2), 1.0, 1.0, 1.0).save(tmp_path / "f.o")
    names = re.findall(
        r"(\w+)[,)]", (tmp_path / "f.h").read_text().split(" ad_f(")[1].split("{")[0]
    )
    assert names == [
        *("session", "int_", "I", "session_", "x", "x_size0", "x_size0_"),
        *("argument5", "rest_0", "result0"),
    ]
    (tmp_path / "main.c").write_text(
        """#include <complex.h>
        #include "f.h"
        int main(void) {
          AdSession session = {0};
          double x[] = {1, 2}, y;
          return ad_f(&session, x, x, x, x, 2, x, x, x, &y) || y != 9 * cimag(I);
        }"""
    )
    subprocess.run(["clang-22", "-Werror", "main.c", "f.o", "-lm"], cwd=tmp_path, check=True)
    assert subprocess.run(tmp_path / "a.out").returncode == 0


def spectra(x):
    a = jnp.outer(x, x) + jnp.diag(2 + jnp.sort(x))
    return jnp.linalg.eigvalsh(a)[0] + jnp.linalg.solve(a, x)[19] + jnp.abs(jnp.fft.rfft(x)[1])


@pytest.mark.parametrize("output", ["loss.o", "loss.so", "aarch64"])
def test_c_program_with_native_routines(tmp_path, output):
    """The routines of a C program use the system's LAPACK. Another architecture gets loops."""
    gradient, x = ad.jit(ad.value_and_grad(spectra)), 2.0 * (np.arange(20) == 19)
    (tmp_path / "main.c").write_text(CALLER)
    files, runner = ["./loss.so"] if output == "loss.so" else ["loss.o", "-lm"], []
    if output == "aarch64":
        if not shutil.which("qemu-aarch64"):
            pytest.skip("needs qemu-user")
        gradient.lower(x).save(tmp_path / "loss.o", triple="aarch64-linux-gnu")
        files += ["--target=aarch64-linux-gnu", "-fuse-ld=lld-22", "-static"]
        runner = ["qemu-aarch64"]
    else:
        gradient.lower(x).save(tmp_path / output)
    archive = tmp_path / "libmlir_ad_routines.a"
    assert archive.exists() == (output == "loss.o")
    command = ["clang-22", "main.c", *files, *[archive] * archive.exists()]
    subprocess.run(command, cwd=tmp_path, check=True)
    printed = subprocess.check_output([*runner, "./a.out"], cwd=tmp_path).split()
    value, slopes = gradient(x)
    np.testing.assert_allclose([*map(float, printed)], [value, slopes[19]], 1e-5)
