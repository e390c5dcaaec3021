"""A slice that no kernel copies is a view, whose rows are not contiguous."""

import numpy as np

import mlir_ad as ad


def test_returned_slice_of_dynamic_width():
    module = ad.parse("""
        !matrix = tensor<?x?xcomplex<f64>>
        func.func @f(%x: !matrix, %n: index) -> !matrix {
          %y = tensor.extract_slice %x[0, 0] [%n, %n] [1, 1] : !matrix to !matrix
          return %y : !matrix
        }""")
    x = np.arange(9).reshape(3, 3) * (1 + 2j)
    np.testing.assert_array_equal(module.f(x, 2), x[:2, :2])
