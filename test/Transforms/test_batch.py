"""Batches that test/Rules does not make: of one or no element, and of dynamic size."""

import numpy as np
import pytest
from stock_tools import ToolError, evaluate


def test_batch_of_one_with_a_rank_reducing_slice() -> None:
    text = """
        func.func private @column(%m: tensor<3x4xf64>) -> tensor<3xf64> {
          %at = arith.constant 2 : index
          %y = tensor.extract_slice %m[0, %at] [3, 1] [1, 1] : tensor<3x4xf64> to tensor<3xf64>
          return %y : tensor<3xf64>
        }
        func.func @f(%x: tensor<1x3x4xf64>) -> tensor<1x3xf64> {
          %y = ad.batch @column(%x) axes [0] : (tensor<1x3x4xf64>) -> tensor<1x3xf64>
          return %y : tensor<1x3xf64>
        }"""
    x = np.arange(12.0).reshape(1, 3, 4)
    column, gradient = evaluate(text, x, [[1, 2, 3]], modes="vjp")
    np.testing.assert_array_equal(column, x[:, :, 2])
    np.testing.assert_array_equal(gradient, np.outer([1, 2, 3], [0, 0, 1, 0])[None])


def test_empty_batch_of_slices() -> None:
    text = """
        func.func private @shift(%x: tensor<3xf64>, %total: f64) -> tensor<3xf64> {
          %at = arith.constant 2 : index
          %last = tensor.extract %x[%at] : tensor<3xf64>
          %pair = tensor.extract_slice %x[0] [2] [1] : tensor<3xf64> to tensor<2xf64>
          %filled = tensor.from_elements %last, %total, %total : tensor<3xf64>
          %y = tensor.insert_slice %pair into %filled[1] [2] [1] : tensor<2xf64> into tensor<3xf64>
          return %y : tensor<3xf64>
        }
        func.func @f(%x: tensor<0x3xf64>, %s: f64) -> tensor<0x3xf64> {
          %y = ad.batch @shift(%x, %s) axes [0, -1] : (tensor<0x3xf64>, f64) -> tensor<0x3xf64>
          return %y : tensor<0x3xf64>
        }"""
    empty = np.zeros((0, 3))
    y, of_x, of_shared = evaluate(text, empty, 1, empty, modes="vjp")
    assert (y.shape, of_x.shape, of_shared) == ((0, 3), (0, 3), 0)


REPEATED = """
func.func private @repeat(%x: f64, %n: index, %shared: f64) -> (tensor<?xf64>, f64) {
  %y = tensor.splat %x[%n] : tensor<?xf64>
  return %y, %shared : tensor<?xf64>, f64
}
func.func @f(%x: tensor<?xf64>, %n: tensor<?xindex>, %s: f64) -> (tensor<?x?xf64>, tensor<?xf64>) {
  %y:2 = ad.batch @repeat(%x, %n, %s) axes [0, 0, -1]
      : (tensor<?xf64>, tensor<?xindex>, f64) -> (tensor<?x?xf64>, tensor<?xf64>)
  return %y#0, %y#1 : tensor<?x?xf64>, tensor<?xf64>
}"""


@pytest.mark.parametrize("size", [0, 3])
def test_sizes_that_are_batched_but_agree(size: int) -> None:
    x = np.arange(float(size))
    rows, shared = evaluate(REPEATED, x, np.full(size, 2), 7)
    assert rows.tolist() == [[element] * 2 for element in x]
    assert shared.tolist() == [7] * size


def test_sizes_that_differ_fail_an_assertion() -> None:
    with pytest.raises(ToolError, match="lli exited with -6"):
        evaluate(REPEATED, [1, 2], [2, 3], 7)


def test_forall_gives_a_result_that_the_batch_shares() -> None:
    text = """
        !t = tensor<2xf64>
        func.func private @either(%x: f64, %which: index, %table: !t) -> !t {
          %y = scf.index_switch %which -> !t
          case 1 {
            %unused = math.sin %x : f64
            scf.yield %table : !t
          }
          default {
            %doubled = scf.forall (%i) in (2) shared_outs(%all = %table) -> !t {
              %one = tensor.extract_slice %all[%i] [1] [1] : !t to tensor<1xf64>
              %two = arith.addf %one, %one : tensor<1xf64>
              scf.forall.in_parallel {
                tensor.parallel_insert_slice %two into %all[%i] [1] [1] : tensor<1xf64> into !t
              }
            }
            scf.yield %doubled : !t
          }
          return %y : !t
        }
        func.func @f(%x: tensor<3xf64>, %which: index, %table: !t) -> tensor<3x2xf64> {
          %y = ad.batch @either(%x, %which, %table) axes [0, -1, -1]
              : (tensor<3xf64>, index, !t) -> tensor<3x2xf64>
          return %y : tensor<3x2xf64>
        }"""
    (rows,) = evaluate(text, [1, 2, 3], 0, [4, 5])
    assert rows.tolist() == [[8, 10]] * 3
