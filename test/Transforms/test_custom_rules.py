"""Rules that differ from the true derivative, so that using them shows."""

import numpy as np
import pytest
from stock_tools import ToolError, ad_opt, evaluate, execute

CLIPPED = """
func.func private @first(%x: f64, %limit: f64) -> f64 { return %x : f64 }
func.func private @keep(%x: f64, %limit: f64) -> (f64, f64) { return %x, %limit : f64, f64 }
func.func private @clip(%limit: f64, %dy: f64) -> f64 {
  %dx = arith.minimumf %dy, %limit : f64
  return %dx : f64
}
func.func @f(%x: f64) -> f64 {
  %limit = arith.constant 3.0 : f64
  %same = ad.custom_vjp @first(%x, %limit) wrt [0] forward @keep backward @clip : (f64, f64) -> f64
  %y = arith.mulf %same, %same : f64
  return %y : f64
}"""

STRAIGHT_THROUGH = """
func.func private @nearest(%x: f64) -> f64 {
  %y = math.round %x : f64
  return %y : f64
}
func.func private @nearest_jvp(%x: f64, %dx: f64) -> (f64, f64) {
  %y = ad.custom_jvp @nearest(%x) wrt [0] rule @nearest_jvp : (f64) -> f64
  return %y, %dx : f64, f64
}
func.func @f(%x: f64) -> f64 {
  %whole = ad.custom_jvp @nearest(%x) wrt [0] rule @nearest_jvp : (f64) -> f64
  %y = arith.mulf %whole, %whole : f64
  return %y : f64
}"""


def test_backward_need_not_be_linear_in_reverse_mode() -> None:
    assert [evaluate(CLIPPED, x, modes="grad")[0] for x in (1, 5)] == [2, 3]
    assert [evaluate(CLIPPED, x, modes="grad grad")[0] for x in (1, 5)] == [2, 0]


def test_forward_mode_refuses_a_backward_that_is_not_linear() -> None:
    with pytest.raises(ToolError, match=r"'arith\.minimumf' breaks linearity"):
        evaluate(CLIPPED, 1, 1, modes="jvp")


def test_one_jvp_rule_serves_both_modes_and_survives_inlining() -> None:
    inlined = ad_opt(STRAIGHT_THROUGH, "--inline")
    assert evaluate(inlined, 2.8, 1, modes="jvp") == [9, 6]
    assert evaluate(inlined, 2.8, modes="grad") == [6]
    assert evaluate(inlined, 2.8, modes="grad grad") == [2]


def test_rule_survives_batching() -> None:
    text = f"""{CLIPPED.replace("@f(", "@one(")}
        func.func @f(%x: tensor<2xf64>) -> tensor<2xf64> {{
          %y = ad.batch @one(%x) axes [0] : (tensor<2xf64>) -> tensor<2xf64>
          return %y : tensor<2xf64>
        }}"""
    np.testing.assert_array_equal(evaluate(text, [1, 5], [1, 1], modes="vjp"), [[1, 25], [2, 3]])


def test_stop_gradient_holds_at_second_order() -> None:
    text = """
        func.func @f(%x: f64) -> f64 {
          %constant = ad.stop_gradient %x : f64
          %y = arith.mulf %constant, %x : f64
          return %y : f64
        }"""
    assert evaluate(text, 3, modes="grad") == [3]
    assert evaluate(text, 3, modes="grad grad") == [0]


def test_external_linear_function_is_transposed_by_its_rule() -> None:
    # libm's fmax(x, -inf) and fmin(x, inf) are the identity, and so each other's transpose.
    text = """
        func.func private @fmax(f64, f64) -> f64
        func.func private @fmin(f64, f64) -> f64
        func.func private @rule(%bound: f64, %dy: f64) -> f64 {
          %other = arith.negf %bound : f64
          %dx = ad.custom_transpose @fmin(%other, %dy) wrt [1] rule @fmin : (f64, f64) -> f64
          return %dx : f64
        }
        func.func @f(%x: f64) -> f64 {
          %bound = arith.constant 0xFFF0000000000000 : f64
          %same = ad.custom_transpose @fmax(%bound, %x) wrt [1] rule @rule : (f64, f64) -> f64
          %y = arith.mulf %same, %same : f64
          return %y : f64
        }"""
    assert evaluate(text, 3, modes="grad") == [6]
    assert evaluate(text, 3, modes="grad grad") == [2]


@pytest.mark.parametrize("text", [CLIPPED, STRAIGHT_THROUGH], ids=["vjp", "jvp"])
def test_stages_can_run_one_at_a_time(text: str) -> None:
    staged = ad_opt(text, "--ad-derive=func=f mode=grad")
    for stage in ("--ad-jvp", "--ad-unzip", "--ad-transpose", "--ad-differentiate"):
        staged = ad_opt(staged, stage)
    assert execute(staged, [("f_grad", [5])]) == [evaluate(text, 5, modes="grad")]
