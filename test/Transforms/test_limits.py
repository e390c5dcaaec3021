"""What docs/limits.md states: a program at each limit works, and one past it is refused."""

import math

import numpy as np
import pytest
from stock_tools import ToolError, ad_opt, evaluate

import mlir_ad as ad
import mlir_ad.numpy as jnp

SINE = "func.func @f(%x: f64) -> f64 {\n%y = math.sin %x : f64\nreturn %y : f64\n}"


def nested_branches(depth):
    opening = "".join(f"%y{d} = scf.if %c -> f64 {{\n" for d in range(depth))
    closing = "".join(
        f"scf.yield %y{d} : f64 }} else {{ scf.yield %x : f64 }}\n" for d in range(depth, 0, -1)
    )
    body = f"{opening}%y{depth} = math.sin %x : f64\n{closing}"
    return f"func.func @f(%x: f64, %c: i1) -> f64 {{\n{body}return %y0 : f64 }}"


def test_nesting():
    gradient = ad.grad(ad.parse(nested_branches(64)).f)
    assert gradient(0.5, True) == pytest.approx(math.cos(0.5))
    with pytest.raises(ToolError, match=r":66:\d+: error: regions nest more than 64 deep"):
        ad_opt(nested_branches(65), "--ad-derive=func=f", "--ad-differentiate")
    assert ad.parse(nested_branches(256)).f(0.5, True) == pytest.approx(math.sin(0.5))
    with pytest.raises(ToolError, match="regions nest more than 256 deep"):
        ad_opt(nested_branches(257), "--ad-lower-to-llvm")


def test_nesting_that_would_overflow_the_parser():
    message = ":1001: error: brackets nest more than 1000 deep"
    with pytest.raises(ToolError, match=message):
        ad_opt(nested_branches(100_000))
    with pytest.raises(ad.errors.CompileError, match=message):
        ad.parse(nested_branches(100_000))


def test_brackets_in_strings_and_comments_do_not_count():
    brackets = "{[(" * 1000
    text = f'// {brackets}\nmodule attributes {{a.b = "\\\\", a.c = "\\"{brackets}"}} {{ {SINE} }}'
    assert ad.parse(text).f(0.5) == pytest.approx(math.sin(0.5))


def test_rank():
    x = np.arange(6.0).reshape((2, *[1] * 62, 3))
    np.testing.assert_allclose(ad.jit(ad.grad(lambda x: jnp.sum(jnp.sin(x))))(x), np.cos(x))
    with pytest.raises(ToolError, match="a value has 65 dimensions, and the limit is 64"):
        ad_opt(SINE.replace("f64", f"tensor<{'1x' * 65}f64>"), "--ad-differentiate")


def test_elements():
    assert "llvm.func" in ad_opt(SINE.replace("f64", f"tensor<{2**56}xf64>"), "--ad-pipeline")
    with pytest.raises(ToolError, match=r"multiply to more than 2\^56"):
        ad_opt(SINE.replace("f64", f"tensor<{2**32}x{2**32}xf64>"), "--ad-pipeline")
    assert "math.sin" in ad_opt(SINE.replace("f64", f"vector<{2**20}xf64>"), "--ad-differentiate")
    with pytest.raises(ToolError, match=r"multiply to more than 2\^20"):
        ad_opt(SINE.replace("f64", f"vector<{2**20 + 1}xf64>"), "--ad-differentiate")


def test_order():
    assert evaluate(SINE, 0.5, modes="grad " * 12) == [pytest.approx(math.sin(0.5))]
    with pytest.raises(ToolError, match="a derivative of order 13, and the limit is 12"):
        evaluate(SINE, 0.5, modes="grad " * 13)
