"""A remainder that the program never takes must not fault, though MLIR calls it pure."""

import numpy as np
import pytest
from stock_tools import evaluate

import mlir_ad as ad

IN_LOOP = """
func.func @f(%x: tensor<2xf64>, %n: index) -> tensor<2xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%s = %x) -> tensor<2xf64> {
    %at = arith.remui %c1, %n : index
    %e = tensor.extract %s[%at] : tensor<2xf64>
    %next = tensor.insert %e into %s[%c0] : tensor<2xf64>
    scf.yield %next : tensor<2xf64>
  }
  return %y : tensor<2xf64>
}"""
IN_BRANCH = """
func.func @f(%x: tensor<2xf64>, %n: index) -> tensor<2xf64> {
  %c0 = arith.constant 0 : index
  %c7 = arith.constant 7 : index
  %divides = arith.cmpi ne, %n, %c0 : index
  %y = linalg.map ins(%x : tensor<2xf64>) outs(%x : tensor<2xf64>) (%e: f64, %old: f64) {
    %r = scf.if %divides -> f64 {
      %rest = arith.remsi %c7, %n : index
      %whole = arith.index_cast %rest : index to i64
      %factor = arith.sitofp %whole : i64 to f64
      %product = arith.mulf %e, %factor : f64
      scf.yield %product : f64
    } else {
      scf.yield %e : f64
    }
    linalg.yield %r : f64
  }
  return %y : tensor<2xf64>
}"""


@pytest.mark.parametrize("text", [IN_LOOP, IN_BRANCH], ids=["loop", "branch"])
def test_remainder_by_zero_that_is_not_reached(text):
    x, seed, f = np.array([1.0, 2.0]), np.array([3.0, 4.0]), ad.parse(text).f
    np.testing.assert_array_equal(f(x, 0), x)
    np.testing.assert_array_equal(ad.vjp(lambda x: f(x, 0), x)[1](seed)[0], seed)
    np.testing.assert_array_equal(evaluate(text, x, 0, seed, modes="vjp"), [x, seed])
