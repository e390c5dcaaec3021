"""A slice that no kernel copies is a view, whose rows are not contiguous."""

import numpy as np
import pytest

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


@pytest.mark.parametrize("optimize", [True, False])
def test_strided_slices_that_drop_one_of_several_unit_dimensions(optimize):
    module = ad.parse("""
        !cube = tensor<3x3x1xf64>
        !part = tensor<1x1xf64>
        func.func @f(%x: !cube) -> (!part, !cube, !cube) {
          %part = tensor.extract_slice %x[2, 1, 0] [1, 1, 1] [1, 2, 1] : !cube to !part
          %y = tensor.insert_slice %part into %x[0, 2, 0] [1, 1, 1] [2, 2, 2] : !part into !cube
          %z = scf.forall (%i) in (3) shared_outs(%all = %x) -> !cube {
            scf.forall.in_parallel {
              tensor.parallel_insert_slice %part into %all[%i, 0, 0] [1, 1, 1] [2, 2, 2]
                  : !part into !cube
            }
          }
          return %part, %y, %z : !part, !cube, !cube
        }""")
    with ad.config.override(optimize=optimize):
        part, y, z = module.f(np.arange(9.0).reshape(3, 3, 1))
    assert part.tolist() == [[7]]
    assert y.ravel().tolist() == [0, 1, 7, 3, 4, 5, 6, 7, 8]
    assert z.ravel().tolist() == [7, 1, 2, 7, 4, 5, 7, 7, 8]


@pytest.mark.parametrize("optimize", [True, False])
def test_size_of_a_result_that_a_sum_of_loops_indexes(optimize):
    module = ad.parse("""
        !t = tensor<?xf64>
        func.func @f(%x: !t, %k: !t, %zeros: !t) -> (!t, !t) {
          %y = linalg.generic {
              indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j)>,
                               affine_map<(i, j) -> (i + j)>],
              iterator_types = ["reduction", "reduction"]} ins(%x, %k : !t, !t) outs(%zeros : !t) {
          ^bb0(%a: f64, %b: f64, %sum: f64):
            %product = arith.mulf %a, %b : f64
            %next = arith.addf %product, %sum : f64
            linalg.yield %next : f64
          } -> !t
          %squares = arith.mulf %y, %y : !t
          return %y, %squares : !t, !t
        }""")
    x, k = np.arange(3.0), np.array([2.0, 5.0])
    with ad.config.override(optimize=optimize):
        y, squares = module.f(x, k, np.zeros(4))
    np.testing.assert_array_equal(y, np.convolve(x, k))
    np.testing.assert_array_equal(squares, np.convolve(x, k) ** 2)
