"""Weights in globals and constants, state in globals, and a loss among several results."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from stock_tools import ad_opt

import mlir_ad as ad

GLOBALS = """
!T = tensor<2xf64>
ml_program.global private @layer.w(dense<[1.0, 2.0]> : !T) : !T
ml_program.global private mutable @layer.b(dense<[3.0, 5.0]> : !T) : !T
ml_program.global private @layer.unused(dense<0.0> : !T) : !T
func.func private @layer(%x: !T) -> !T {
  %w = ml_program.global_load_const @layer.w : !T
  %b = ml_program.global_load @layer.b : !T
  %y = math.fma %w, %x, %b : !T
  return %y : !T
}
func.func @f(%x: !T) -> f64 {
  %h = call @layer(%x) : (!T) -> !T
  %y = call @layer(%h) : (!T) -> !T
  %c1 = arith.constant 1 : index
  %loss = tensor.extract %y[%c1] : !T
  return %loss : f64
}"""


def derive(text: str, *flags: str) -> ad.Module:
    return ad.parse(ad_opt(text, *(f if f.startswith("--") else f"--ad-derive={f}" for f in flags)))


@pytest.mark.parametrize(
    ("wrt", "expected"), [("@layer.b,0,@layer.w", [3, 4, 33]), ("@layer.*", [33, 3])]
)
def test_globals_behind_calls(wrt: str, expected: list[float]) -> None:
    """The loss is w (w x + b) + b."""
    gradients = derive(GLOBALS, f"func=f mode=grad wrt={wrt}").f_grad(np.array([1.0, 7]))
    assert_array_equal(gradients, [[0, slope] for slope in expected])


def test_second_derivative_by_a_global() -> None:
    module = derive(GLOBALS, "func=f mode=grad wrt=@layer.w", "func=f_grad mode=jvp wrt=@layer.w")
    assert_array_equal(module.f_grad_jvp(np.array([1.0, 7]), np.ones(2)), [[0, 33], [0, 14]])


DROPOUT = """
ml_program.global private mutable @seed(dense<0> : tensor<i64>) : tensor<i64>
func.func private @draw() -> f64 {
  %one = arith.constant dense<1> : tensor<i64>
  %old = ml_program.global_load @seed : tensor<i64>
  %new = arith.addi %old, %one : tensor<i64>
  ml_program.global_store @seed = %new : tensor<i64>
  %bits = tensor.extract %new[] : tensor<i64>
  %y = arith.sitofp %bits : i64 to f64
  return %y : f64
}
func.func @f(%x: f64, %n: index) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%s = %x) -> f64 {
    %noise = func.call @draw() : () -> f64
    %next = arith.mulf %s, %noise : f64
    scf.yield %next : f64
  }
  return %y : f64
}"""


def test_state_that_is_lifted_before_differentiation() -> None:
    module = derive(DROPOUT, "--ad-lift-globals=func=f", "func=f mode=value_and_grad")
    assert_array_equal(module.f_value_and_grad(2.0, 3, np.array(3)), [240, 6, 120])


def test_derived_code_draws_each_number_once() -> None:
    flags = "func=f mode=value_and_grad", "--ad-differentiate"
    text = ad_opt(
        DROPOUT.replace("func.func @f", "func.func private @f"), f"--ad-derive={flags[0]}", flags[1]
    )
    module = derive(text, "--ad-lift-globals=func=f_value_and_grad", "--symbol-dce")
    assert_array_equal(module.f_value_and_grad(2.0, 3, np.array(3)), [240, 120, 6])


def test_lifted_constants() -> None:
    text = """
    !T = tensor<2xf32>
    func.func @f(%x: !T) -> !T {
      %w = arith.constant dense_resource<w> : !T
      %b = arith.constant dense<[3.0, 5.0]> : !T
      %half = arith.constant dense<0.5> : !T
      %tied = arith.constant dense_resource<w> : !T
      %h = math.fma %w, %x, %b : !T
      %y = math.fma %tied, %h, %half : !T
      return %y : !T
    }
    func.func @caller(%x: !T) -> !T {
      %y = call @f(%x) : (!T) -> !T
      return %y : !T
    }
    {-# dialect_resources: {builtin: {w: "0x040000000000803F00000040"}} #-}"""
    module = derive(text, "--ad-lift-constants=func=f", "func=f wrt=1..2")
    x, weights = np.float32([1, 7]), module.f_constants()
    assert_array_equal(weights, [[1, 2], [3, 5]])
    assert_array_equal(module.caller(x), [4.5, 38.5])
    assert_array_equal(module.f_vjp(x, *weights, np.ones(2, "f4")), [[4.5, 38.5], [5, 33], [1, 2]])


SEVERAL = """
func.func @f(%x: f64, %state: tensor<?xf64>) -> (tensor<?xf64>, i64, f64) {
  %next = math.sqrt %state : tensor<?xf64>
  %count = arith.constant 7 : i64
  %c0 = arith.constant 0 : index
  %first = tensor.extract %state[%c0] : tensor<?xf64>
  %loss = arith.mulf %x, %first : f64
  return %next, %count, %loss : tensor<?xf64>, i64, f64
}"""
RESULTS = [[2, 0], 7, 12]


@pytest.mark.parametrize(
    ("mode", "seeds", "expected"),
    [
        ("grad", [], [4, [3, 0]]),
        ("value_and_grad", [], [*RESULTS, 4, [3, 0]]),
        ("vjp", [2.0], [*RESULTS, 8, [6, 0]]),
        ("jvp", [1.0, np.ones(2)], [*RESULTS, 7]),
    ],
)
def test_one_result_among_several(mode: str, seeds: list[object], expected: list[object]) -> None:
    function = derive(SEVERAL, f"func=f mode={mode} result=2")[f"f_{mode}"]
    for actual, value in zip(function(3.0, np.array([4.0, 0]), *seeds), expected, strict=True):
        assert_allclose(actual, value)
