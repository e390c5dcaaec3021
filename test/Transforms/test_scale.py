"""Programs that are long or deep. None may overflow the stack."""

import math

import pytest
from stock_tools import ad_opt

import mlir_ad as ad

SIZE = 5001


def test_long_chain_of_ops() -> None:
    count = 100_000
    ops = "".join(f"%v{i + 1} = arith.addf %v{i}, %v0 : f64\n" for i in range(count))
    f = ad.parse(f"func.func @f(%v0: f64) -> f64 {{ {ops} return %v{count} : f64 }}").f
    assert ad.jit(ad.value_and_grad(f))(2.0) == (2 * (count + 1), count + 1)


def test_many_values_that_live_across_a_long_block() -> None:
    count, ops, y, slope = 2000, "", 0.7, 1.0
    for i in range(count):
        ops += f"%s{i} = math.sin %v{i} : f64\n%v{i + 1} = arith.mulf %s{i}, %c : f64\n"
        y, slope = 1.001 * math.sin(y), 1.001 * math.cos(y) * slope
    head = "func.func @f(%v0: f64) -> f64 { %c = arith.constant 1.001 : f64"
    f = ad.parse(f"{head}\n{ops} return %v{count} : f64 }}").f
    assert ad.jit(ad.value_and_grad(f))(0.7) == pytest.approx((y, slope), rel=1e-10)


def test_deep_chain_of_calls() -> None:
    text = "func.func private @g0(%x: f64) -> f64 { return %x : f64 }"
    for depth in range(SIZE):
        text += f"""
            func.func {"@f" if depth == SIZE - 1 else f"private @g{depth + 1}"}(%x: f64) -> f64 {{
              %inner = func.call @g{depth}(%x) : (f64) -> f64
              %y = arith.negf %inner : f64
              return %y : f64
            }}"""
    derived = ad_opt(text, "--ad-derive=func=f mode=grad", "--ad-differentiate", "--canonicalize")
    assert "arith.constant -1.0" in derived.partition("@f_grad")[2]
