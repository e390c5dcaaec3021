"""Corners of upstream ops that programs from Python never reach."""

import numpy as np
import pytest
from stock_tools import evaluate

import mlir_ad as ad
import mlir_ad.numpy as jnp


def test_isnormal_of_halves():
    f = ad.parse("""
    func.func @f(%x: tensor<5xf16>) -> tensor<5xi1> {
      %r = math.isnormal %x : tensor<5xf16>
      return %r : tensor<5xi1>
    }""").f
    assert f(np.float16([0, 1e-6, -(2**-14), 65504, np.inf])).tolist() == [0, 0, 1, 1, 0]


def test_poison_that_a_select_drops():
    text = """
    func.func @f(%x: f64, %c: i1) -> f64 {
      %p = ub.poison : f64
      %unused = arith.mulf %x, %p : f64
      %square = arith.mulf %x, %x : f64
      %r = arith.select %c, %square, %unused : f64
      return %r : f64
    }"""
    assert ad.grad(ad.parse(text).f)(3.0, True) == 6
    assert evaluate(text, 3.0, True, modes="grad") == [6]


def test_slice_with_a_stride_of_zero():
    module = ad.parse("""
    func.func @fixed(%x: tensor<2x2xf64>) -> tensor<3xf64> {
      %r = tensor.extract_slice %x[1, 1][1, 3][1, 0] : tensor<2x2xf64> to tensor<3xf64>
      return %r : tensor<3xf64>
    }
    func.func @given(%x: tensor<3xf64>, %stride: index) -> tensor<3xf64> {
      %r = tensor.extract_slice %x[0][3][%stride] : tensor<3xf64> to tensor<3xf64>
      return %r : tensor<3xf64>
    }""")
    assert ad.grad(lambda x: jnp.sum(module.fixed(x)))(np.ones((2, 2))).tolist() == [[0, 0], [0, 3]]
    gradient = ad.jit(ad.grad(lambda x, stride: jnp.sum(module.given(x, stride))))
    assert gradient(np.ones(3), 1).tolist() == [1, 1, 1]
    with pytest.raises(AssertionError, match="a stride of 0"):
        gradient(np.ones(3), 0)


def test_residual_that_is_a_vector():
    f = ad.parse("""
    func.func @f(%x: f64) -> f64 {
      %v = vector.broadcast %x : f64 to vector<2x3xf64>
      %e = math.exp %v : vector<2x3xf64>
      %r = vector.extract %e[1, 2] : f64 from vector<2x3xf64>
      return %r : f64
    }""").f
    assert ad.grad(f)(1.0) == pytest.approx(np.e)


def test_weights_in_globals():
    text = """
    ml_program.global private mutable @w(dense<%d.0> : tensor<f64>) : tensor<f64>
    func.func @f(%%x: tensor<f64>) -> tensor<f64> {
      %%w = ml_program.global_load @w : tensor<f64>
      %%y = arith.mulf %%w, %%x : tensor<f64>
      return %%y : tensor<f64>
    }"""
    double, triple = ad.parse(text % 2).f, ad.parse(text % 3).f
    assert ad.jit(ad.value_and_grad(lambda x: double(triple(x))))(np.array(5.0)) == (30, 6)


def test_while_loop_that_is_handed_a_tensor_from_outside():
    """The first region overwrites its carry, which from the second step on is `%kept`."""
    text = """
    func.func @f(%x: f64, %t: tensor<?xf64>, %n: index) -> f64 {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %kept = math.exp %t : tensor<?xf64>
      %r:2 = scf.while (%i = %c0, %carry = %t) : (index, tensor<?xf64>) -> (index, tensor<?xf64>) {
        %old = tensor.extract %carry[%c0] : tensor<?xf64>
        %new = arith.addf %old, %old : f64
        %doubled = tensor.insert %new into %carry[%c0] : tensor<?xf64>
        %more = arith.cmpi ult, %i, %n : index
        scf.condition(%more) %i, %doubled : index, tensor<?xf64>
      } do {
      ^bb0(%i: index, %unused: tensor<?xf64>):
        %next = arith.addi %i, %c1 : index
        scf.yield %next, %kept : index, tensor<?xf64>
      }
      %first = tensor.extract %r#1[%c0] : tensor<?xf64>
      %y = arith.mulf %first, %x : f64
      return %y : f64
    }"""
    assert ad.parse(text).f(1.0, np.zeros(20), 3) == 2
    assert evaluate(text, 1.0, np.zeros(20), 3, modes="grad", wrt="0") == [2]
