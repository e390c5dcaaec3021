"""The forms that other compilers get, run by stock MLIR. Small integers make every sum exact."""

import re

import numpy as np
import pytest
from export_cases import CASES
from stock_tools import LOWERING, ad_opt, execute


@pytest.mark.parametrize("name", CASES)
def test_adjoint(name: str) -> None:
    case = CASES[name]()
    derived = ad_opt(case.text, "--ad-derive=func=f", "--ad-differentiate")
    assert set(re.findall(r"scf\.(for|while)", derived)) == case.loops
    lowering = "linalg-specialize-generic-ops, " + LOWERING
    (values,) = execute(derived, [("f_vjp", case.args)], lowering)
    for actual, expected in zip(values[::-1], case.cotangents[::-1], strict=False):
        np.testing.assert_array_equal(actual, expected)


def test_one_retry_guards_every_product_of_a_sweep() -> None:
    """The infinite weight meets a zero cotangent in the first product of the sweep."""
    text = """
    !T = tensor<2x2xf64>
    func.func @f(%x: !T, %v: !T, %w: !T) -> !T {
      %zero = arith.constant dense<0.0> : !T
      %h = linalg.matmul ins(%x, %v : !T, !T) outs(%zero : !T) -> !T
      %y = linalg.matmul ins(%h, %w : !T, !T) outs(%zero : !T) -> !T
      return %y : !T
    }"""
    derived = ad_opt(text, "--ad-derive=func=f wrt=0", "--ad-differentiate")
    assert derived.count("scf.if") == 1
    v, w, seed = np.array([[1, 2], [3, 4]]), [[2, np.inf], [5, 1]], [[1, 0], [3, 0]]
    (values,) = execute(derived, [("f_vjp", [np.ones((2, 2)), v, w, seed])])
    np.testing.assert_array_equal(values[1], np.outer([1, 3], [2, 5]) @ v.T)
