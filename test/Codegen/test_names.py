"""Users may name functions as the back end names its own."""

from stock_tools import ad_opt

TEXT = """
func.func private @ad.kernel.0(%x: tensor<99xf64>) -> tensor<99xf64> attributes {no_inline} {
  %y = math.sin %x : tensor<99xf64>
  return %y : tensor<99xf64>
}
func.func @f(%x: tensor<99xf64>) -> tensor<99xf64> {
  %y = call @ad.kernel.0(%x) : (tensor<99xf64>) -> tensor<99xf64>
  return %y : tensor<99xf64>
}"""


def test_function_named_like_a_kernel():
    lowered = ad_opt(TEXT, "--ad-pipeline")
    assert "@_ad.kernel.0(" in lowered
    assert "@ad.kernel.0(" in lowered
