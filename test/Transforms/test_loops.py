"""Checkpoints at every small length, the stages on control flow, and what a step may cost."""

import re
from pathlib import Path

import numpy as np
import pytest
from stock_tools import ad_opt, execute

RECURRENCE = """
func.func @f(%x: f64, %a: f64, %n: index) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%s = %x) -> f64 {
    %sine = math.sin %s : f64
    %next = arith.addf %sine, %a : f64
    scf.yield %next : f64
  } ATTRIBUTES
  return %y : f64
}"""


def recurrence_gradient(x: float, a: float, n: int) -> list[float]:
    dx, da = 1.0, 0.0
    for _ in range(n):
        x, dx, da = np.sin(x) + a, np.cos(x) * dx, np.cos(x) * da + 1
    return [dx, da]


@pytest.mark.parametrize("growth", ["sqrt", "log"])
def test_checkpoints_at_every_length(growth: str) -> None:
    text = RECURRENCE.replace("ATTRIBUTES", f'{{ad.checkpoint = "{growth}"}}')
    derived = ad_opt(text, "--ad-derive=func=f mode=grad", "--ad-differentiate")
    lengths = [*range(-1, 67), 1023, 1024, 1025]
    actual = execute(derived, [("f_grad", [0.5, 1e-3, n]) for n in lengths])
    np.testing.assert_allclose(actual, [recurrence_gradient(0.5, 1e-3, n) for n in lengths], 1e-12)


@pytest.mark.parametrize(("growth", "rows"), [(None, 10**6), ("sqrt", 2002), ("log", 21)])
def test_tape_of_a_million_steps(growth: str | None, rows: int) -> None:
    text = RECURRENCE.replace("ATTRIBUTES", f'{{ad.checkpoint = "{growth}"}}' if growth else "")
    text = text.replace(", %n: index) -> f64 {", ") -> f64 { %n = arith.constant 1000000 : index")
    derived = ad_opt(text, "--ad-derive=func=f mode=grad", "--ad-differentiate")
    assert max(map(int, re.findall(r"tensor<(\d+)xf64>", derived))) == rows


@pytest.mark.parametrize(
    ("name", "args"),
    [
        ("mutual_recursion", [[0.3, 0.4], 1, [1, 2, 3, 4]]),
        ("nested_checkpoints", [[0.3, 0.4], [0.9, 0.8], 2, [1, 2]]),
        ("checkpointed_loops", [[0.3, 0.4], 0.5, 7, 3, [1, 2], 3]),
        ("triangle_in_while", [0.3, 5, 1]),
    ],
)
def test_stages_can_run_one_at_a_time(name: str, args: list[object]) -> None:
    text = (Path(__file__).parents[1] / "Rules/cases/control.mlir").read_text()
    staged = ad_opt(text, f"--ad-derive=func={name} mode=vjp")
    (expected,) = execute(ad_opt(staged, "--ad-differentiate"), [(f"{name}_vjp", args)])
    for stage in ("--ad-jvp", "--ad-unzip", "--ad-transpose", "--ad-differentiate"):
        staged = ad_opt(staged, stage)
    (actual,) = execute(staged, [(f"{name}_vjp", args)])
    for got, want in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-13)


CHEAP_STEP = """
!state = tensor<4096xf64>
func.func @f(%x: !state, %n: index) -> !state {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%s = %x) -> !state {
    %a = arith.addf %s, %x : !state
    %b = arith.subf %s, %x : !state
    %aa = arith.mulf %a, %a : !state
    %bx = arith.mulf %b, %x : !state
    %next = arith.addf %aa, %bx : !state
    scf.yield %next : !state
  }
  return %y : !state
}"""


def test_cheap_step_stacks_only_its_carry() -> None:
    derived = ad_opt(CHEAP_STEP, "--ad-derive=func=f mode=vjp", "--ad-differentiate")
    assert len(re.findall(r"tensor.empty.*tensor<\?x4096xf64>", derived)) == 1
    x = np.linspace(-0.2, 0.2, 4096)
    s = z = x + 1e-30j
    for _ in range(3):
        s = (s + z) ** 2 + (s - z) * z
    _, gradient = execute(derived, [("f_vjp", [x, 3, np.ones(4096)])])[0]
    np.testing.assert_allclose(gradient, s.imag * 1e30, 1e-12, 1e-15)
