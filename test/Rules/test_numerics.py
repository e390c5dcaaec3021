"""What finite differences cannot give: kinks, poles, the ends of the range, narrow floats."""

import math

import numpy as np
import pytest
from stock_tools import ToolError, evaluate

INF, NAN = math.inf, math.nan


def scalar(body: str, arity: int = 1, type_: str = "f64") -> str:
    """A function of %a and %b whose result is %y. T stands for the type."""
    arguments = ", ".join(f"%{name}: T" for name in "ab"[:arity])
    return f"func.func @f({arguments}) -> T {{\n{body}\nreturn %y : T }}".replace("T", type_)


def slopes_in_both_modes(text: str, *args: float, options: str = "") -> list[float]:
    reverse = evaluate(text, *args, modes="grad", options=options)
    for seed, slope in zip(np.eye(len(args)), reverse, strict=True):
        forward = evaluate(text, *args, *seed, modes="jvp", options=options)[1]
        np.testing.assert_allclose(forward, slope, rtol=1e-14)
    return [float(slope) for slope in reverse]


@pytest.mark.parametrize(
    ("op", "args", "expected"),
    [
        ("arith.maximumf", (1, 1), [0.5, 0.5]),
        ("arith.minimumf", (1, 2), [1, 0]),
        ("arith.maxnumf", (NAN, 2), [0, 1]),
        ("arith.minnumf", (2, NAN), [1, 0]),
        ("math.absf", (0,), [0]),
        ("math.copysign", (0, -1), [0, 0]),
        ("math.floor", (1,), [0]),
        ("math.powf", (0, 0), [0, 0]),
        ("math.powf", (0, 2), [0, 0]),
        ("math.sqrt", (0,), [INF]),
        ("arith.divf", (1e200, 1e200), [1e-200, -1e-200]),
        ("arith.remf", (1, 0.1), [1, -9]),
        ("math.atan2", (3e-200, 4e-200), [16e198, -12e198]),
        ("math.asinh", (-1e200,), [1e-200]),
        ("math.acosh", (1e200,), [1e-200]),
        ("math.tanh", (100,), [4 * math.exp(-200)]),
        ("math.expm1", (-100,), [math.exp(-100)]),
    ],
)
def test_slope(op: str, args: tuple[float, ...], expected: list[float]) -> None:
    text = scalar(f"%y = {op} {', '.join(['%a', '%b'][: len(args)])} : T", len(args))
    np.testing.assert_allclose(slopes_in_both_modes(text, *args), expected, rtol=1e-14)


def test_third_derivative_of_tanh_at_zero() -> None:
    assert evaluate(scalar("%y = math.tanh %a : T"), 0, modes="grad grad grad") == [-2]


MASKED_ROOT = scalar("""
    %zero = arith.constant 0.0 : T
    %positive = arith.cmpf ogt, %a, %zero : T
    %root = math.sqrt %a : T
    %y = arith.select %positive, %root, %zero : T""")


def test_strong_zero_keeps_a_masked_nan_out() -> None:
    assert slopes_in_both_modes(MASKED_ROOT, -1) == [0]
    assert np.isnan(evaluate(MASKED_ROOT, -1, modes="grad", options="strong-zero=false"))


def test_checking_mode_stops_only_at_a_masked_nan() -> None:
    assert evaluate(MASKED_ROOT, 4, modes="grad", options="check-numerics") == [0.25]
    with pytest.raises(ToolError, match="lli exited with -6"):
        evaluate(MASKED_ROOT, -1, modes="grad", options="check-numerics")


MAXIMUM = """
func.func @f(%x: tensor<2x3xf64>, %init: tensor<f64>) -> tensor<f64> {
  %y = linalg.reduce { arith.maximumf } ins(%x : tensor<2x3xf64>) outs(%init : tensor<f64>)
      dimensions = [0, 1]
  return %y : tensor<f64>
}"""


@pytest.mark.parametrize(
    ("ties", "init", "elements", "of_init"),
    [
        ("split", 0, [0, 1 / 3, 1 / 3, 1 / 3, 0, 0], 0),
        ("split", 5, [0, 1 / 4, 1 / 4, 1 / 4, 0, 0], 1 / 4),
        ("first", 0, [0, 1, 0, 0, 0, 0], 0),
        ("first", 5, [0, 0, 0, 0, 0, 0], 1),
        ("last", 5, [0, 0, 0, 1, 0, 0], 0),
        ("last", 6, [0, 0, 0, 0, 0, 0], 1),
    ],
)
def test_ties_of_a_reduction(ties: str, init: float, elements: list[float], of_init: float) -> None:
    dx, dinit = evaluate(
        MAXIMUM, [[1, 5, 5], [5, 2, 3]], init, modes="grad", options=f"ties={ties}"
    )
    np.testing.assert_allclose([*dx.ravel(), dinit], [*elements, of_init], rtol=1e-15)


def test_ties_of_a_maximum_beside_a_product() -> None:
    text = """
        func.func @f(%x: tensor<3xf64>, %init: tensor<f64>) -> (tensor<f64>, tensor<f64>) {
          %y:2 = linalg.reduce ins(%x, %x : tensor<3xf64>, tensor<3xf64>)
              outs(%init, %init : tensor<f64>, tensor<f64>) dimensions = [0]
              (%a: f64, %b: f64, %largest: f64, %product: f64) {
            %0 = arith.maximumf %largest, %a : f64
            %1 = arith.mulf %product, %b : f64
            linalg.yield %0, %1 : f64, f64
          }
          return %y#0, %y#1 : tensor<f64>, tensor<f64>
        }"""
    assert evaluate(text, [2, 2, 2], 1, 3, 1, modes="vjp")[2].tolist() == [1 + 4] * 3


@pytest.mark.parametrize(("ties", "expected"), [("first", [1, 0]), ("last", [0, 1])])
def test_ties_of_two_operands(ties: str, expected: list[float]) -> None:
    text = scalar("%y = arith.minimumf %a, %b : T", 2)
    assert slopes_in_both_modes(text, 1, 1, options=f"ties={ties}") == expected


# In either narrow type a sum of ones stalls long before this count, which both can hold.
COUNT = 4096

NARROW_SUMS = {
    "broadcast": f"""
        %empty = tensor.empty() : tensor<{COUNT}xT>
        %y = linalg.fill ins(%a : T) outs(%empty : tensor<{COUNT}xT>) -> tensor<{COUNT}xT>""",
    "matvec": f"""
        %ones = arith.constant dense<1.0> : tensor<{COUNT}x1xT>
        %zeros = arith.constant dense<0.0> : tensor<{COUNT}xT>
        %v = tensor.from_elements %a : tensor<1xT>
        %y = linalg.matvec ins(%ones, %v : tensor<{COUNT}x1xT>, tensor<1xT>)
            outs(%zeros : tensor<{COUNT}xT>) -> tensor<{COUNT}xT>""",
    "gather": f"""
        %table = tensor.from_elements %a : tensor<1xT>
        %y = tensor.generate {{
        ^bb0(%i: index):
          %at = arith.subi %i, %i : index
          %e = tensor.extract %table[%at] : tensor<1xT>
          tensor.yield %e : T
        }} : tensor<{COUNT}xT>""",
    "loop": f"""
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %n = arith.constant {COUNT} : index
        %empty = tensor.empty() : tensor<{COUNT}xT>
        %y = scf.for %i = %c0 to %n step %c1 iter_args(%t = %empty) -> tensor<{COUNT}xT> {{
          %next = tensor.insert %a into %t[%i] : tensor<{COUNT}xT>
          scf.yield %next : tensor<{COUNT}xT>
        }}""",
}


@pytest.mark.parametrize("type_", ["f16", "bf16"])
@pytest.mark.parametrize("kind", NARROW_SUMS)
def test_narrow_cotangents_are_summed_in_f32(kind: str, type_: str) -> None:
    result = f"tensor<{COUNT}xT>"
    text = f"func.func @f(%a: T) -> {result} {{ {NARROW_SUMS[kind]}\nreturn %y : {result} }}"
    assert evaluate(text.replace("T", type_), 1, np.ones(COUNT), modes="vjp")[1] == COUNT


@pytest.mark.parametrize(("type_", "precision"), [("f16", 2**-10), ("bf16", 2**-7)])
def test_narrow_slope_does_not_overflow_on_the_way(type_: str, precision: float) -> None:
    (slope,) = evaluate(scalar("%y = math.asinh %a : T", 1, type_), 512, modes="grad")
    assert slope == pytest.approx(1 / 512, rel=precision)


def test_complex_gradient_follows_jax() -> None:
    text = """
        func.func @f(%z: complex<f64>) -> f64 {
          %y = complex.abs %z : complex<f64>
          return %y : f64
        }"""
    np.testing.assert_allclose(evaluate(text, 3 + 4j, modes="grad"), [0.6 - 0.8j], rtol=1e-15)


def test_changes_of_precision_pass_the_slope_through() -> None:
    text = scalar("""
        %narrow = arith.truncf %a : f64 to f32
        %square = arith.mulf %narrow, %narrow : f32
        %y = arith.extf %square : f32 to f64""")
    assert slopes_in_both_modes(text, 1.25) == [2.5]


def test_matrix_product_absorbs_a_masked_row() -> None:
    text = """
        func.func @f(%w: tensor<2x2xf64>, %rows: tensor<3x2xf64>) -> tensor<3x2xf64> {
          %zeros = arith.constant dense<0.0> : tensor<3x2xf64>
          %y = linalg.matmul ins(%rows, %w : tensor<3x2xf64>, tensor<2x2xf64>)
              outs(%zeros : tensor<3x2xf64>) -> tensor<3x2xf64>
          return %y : tensor<3x2xf64>
        }"""
    rows, seed = [[NAN, INF], [1, 2], [3, 4]], [[0, 0], [1, 1], [1, 1]]
    gradient = evaluate(text, np.eye(2), rows, seed, modes="vjp", wrt="0")[1]
    assert gradient.tolist() == [[4, 4], [6, 6]]
