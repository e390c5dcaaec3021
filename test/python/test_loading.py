import numpy as np
import pytest
from helpers import assert_close, normal

import mlir_ad as ad
from mlir_ad.errors import CompileError

TEXT = """
func.func @scaled_sine(%x: tensor<?xf64>, %n: i32) -> tensor<?xf64> {
  %c0 = arith.constant 0 : index
  %size = tensor.dim %x, %c0 : tensor<?xf64>
  %s = arith.sitofp %n : i32 to f64
  %scale = tensor.splat %s[%size] : tensor<?xf64>
  %sine = math.sin %x : tensor<?xf64>
  %y = arith.mulf %sine, %scale : tensor<?xf64>
  return %y : tensor<?xf64>
}
func.func @square(%x: f64) -> f64 {
  %y = arith.mulf %x, %x : f64
  return %y : f64
}
func.func @"square and slope"(%x: f64) -> (f64, f64) {
  %y:2 = ad.grad @square(%x) wrt [0] with_value : (f64) -> (f64, f64)
  return %y#0, %y#1 : f64, f64
}
func.func private @unknown(f64) -> f64
func.func @opaque(%x: f64) -> f64 {
  %y = func.call @unknown(%x) : (f64) -> f64
  return %y : f64
}
func.func @checked(%x: index) -> index {
  %c0 = arith.constant 0 : index
  %ok = arith.cmpi sgt, %x, %c0 : index
  cf.assert %ok, "must be positive"
  return %x : index
}
"""


@pytest.fixture(scope="module")
def module():
    return ad.parse(TEXT)


def test_call_and_trace(run, module):
    for x in (normal(3), normal(5)):
        assert_close(run(module.scaled_sine)(x, 2), 2 * np.sin(x))
        assert_close(run(ad.grad(lambda x: module.scaled_sine(x, 2).sum()))(x), 2 * np.cos(x))
    assert_close(run(ad.vmap(module.square))(x), x * x)


def test_requests_in_a_module_nest_with_pythons(run, module):
    assert run(ad.jacfwd(module["square and slope"]))(3.0) == (6, 2)


def test_two_modules_with_the_same_names(module):
    other = ad.parse(TEXT.replace("arith.mulf %x, %x", "arith.addf %x, %x"))
    assert ad.jit(lambda x: (module.square(x), other.square(x)))(3.0) == (9, 6)


def test_load_names_the_file(tmp_path):
    path = tmp_path / "model é.mlir"
    path.write_text(TEXT)
    with pytest.raises(CompileError, match=r"model é.mlir:21:8: error: .*unknown"):
        ad.grad(ad.load(path).opaque)(1.0)
    with pytest.raises(FileNotFoundError):
        ad.load(tmp_path / "absent.mlir")


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((np.ones(2),), "takes 2 arguments, but got 1"),
        ((np.ones((2, 2)), 1), r"argument 0 .* float64\[2,2\]"),
        ((np.ones(2, np.float32), 1), r"argument 0 .* float32\[2\]"),
        ((np.ones(2), 1.5), "argument 1 .* int32"),
        ((np.ones(2), 2**40), "argument 1 .* int32"),
    ],
)
def test_bad_arguments(module, args, message):
    with pytest.raises(TypeError, match=message):
        module.scaled_sine(*args)


def test_unknown_function(module):
    with pytest.raises(AttributeError, match=r"no @cube; it has .*square"):
        module.cube(1.0)


@pytest.mark.parametrize("text", ["func.func @f(", "func.func @f() -> f64 {\n return\n}", "x.y"])
def test_bad_text(text):
    with pytest.raises(CompileError, match=r"<string>:\d+:\d+: error"):
        ad.parse(text)


def test_failed_assertion(module):
    with pytest.raises(AssertionError, match=r"<string>:27.*must be positive"):
        module.checked(0)
    assert module.checked(4) == 4
