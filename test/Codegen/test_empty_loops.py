"""Ops with a loop of no steps leave their destination as it was."""

import numpy as np

import mlir_ad as ad


def test_convolution_with_an_empty_filter():
    module = ad.parse("""
        func.func @f(%x: tensor<1x9x0xf64>, %w: tensor<0x0x4xf64>, %init: tensor<1x7x4xf64>)
            -> tensor<1x7x4xf64> {
          %y = linalg.conv_1d_nwc_wcf ins(%x, %w : tensor<1x9x0xf64>, tensor<0x0x4xf64>)
              outs(%init : tensor<1x7x4xf64>) -> tensor<1x7x4xf64>
          return %y : tensor<1x7x4xf64>
        }""")
    init = np.arange(28.0).reshape(1, 7, 4)
    np.testing.assert_array_equal(module.f(np.zeros((1, 9, 0)), np.zeros((0, 0, 4)), init), init)


def test_empty_product_of_narrow_floats():
    module = ad.parse("""
        !empty = tensor<0x0xf16>
        func.func @f(%a: !empty) -> !empty {
          %init = arith.constant dense<3.0> : !empty
          %y = linalg.matmul ins(%a, %a : !empty, !empty) outs(%init : !empty) -> !empty
          return %y : !empty
        }""")
    assert module.f(np.zeros((0, 0), np.float16)).shape == (0, 0)
