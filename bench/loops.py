"""Time and peak memory of the gradients of loops, at n and 10 n steps, and with checkpoints."""

import argparse
import multiprocessing
import re
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import mlir_ad as ad

PRELUDE = """
!T = tensor<?xf64>
func.func @f(%x: !T, %n: index) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %half = arith.constant 0.5 : f64
"""

LOOPS = {
    "reads one element": """
        %y = scf.for %i = %c0 to %n step %c1 iter_args(%s = %half) -> f64 {
          %e = tensor.extract %x[%i] : !T
          %mixed = math.fma %s, %half, %e : f64
          %next = math.sin %mixed : f64
          scf.yield %next : f64
        }""",
    "writes one element": """
        %t = scf.for %i = %c1 to %n step %c1 iter_args(%t = %x) -> !T {
          %j = arith.subi %i, %c1 : index
          %before = tensor.extract %t[%j] : !T
          %e = tensor.extract %t[%i] : !T
          %mixed = math.fma %before, %half, %e : f64
          %sine = math.sin %mixed : f64
          %next = tensor.insert %sine into %t[%i] : !T
          scf.yield %next : !T
        }
        %last = arith.subi %n, %c1 : index
        %y = tensor.extract %t[%last] : !T""",
    "nested, ragged": """
        %c16 = arith.constant 16 : index
        %y = scf.for %i = %c0 to %n step %c16 iter_args(%s = %half) -> f64 {
          %row = arith.divui %i, %c16 : index
          %short = arith.remui %row, %c16 : index
          %length = arith.subi %c16, %short : index
          %inner = scf.for %j = %c0 to %length step %c1 iter_args(%u = %s) -> f64 {
            %at = arith.addi %i, %j : index
            %e = tensor.extract %x[%at] : !T
            %mixed = math.fma %u, %half, %e : f64
            %next = math.sin %mixed : f64
            scf.yield %next : f64
          }
          scf.yield %inner : f64
        }""",
    "while": """
        %end, %y = scf.while (%i = %c0, %s = %half) : (index, f64) -> (index, f64) {
          %more = arith.cmpi ult, %i, %n : index
          scf.condition(%more) %i, %s : index, f64
        } do {
        ^bb0(%i: index, %s: f64):
          %e = tensor.extract %x[%i] : !T
          %mixed = math.fma %s, %half, %e : f64
          %next = math.sin %mixed : f64
          %after = arith.addi %i, %c1 : index
          scf.yield %after, %next : index, f64
        }""",
}

CHECKPOINTED = """
    %t = scf.for %i = %c0 to %n step %c1 iter_args(%t = %x) -> !T {
      %square = arith.mulf %t, %t : !T
      %next = arith.subf %x, %square : !T
      scf.yield %next : !T
    } {ad.checkpoint = "GROWTH"}
    %y = tensor.extract %t[%c0] : !T"""


def read_megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) / 1024


def best_time(call: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(body: str, size: int, steps: int, repeats: int) -> tuple[float, float, float]:
    """The seconds of the primal and of its gradient, and the megabytes that the gradient adds."""
    function = ad.parse(f"{PRELUDE}{body}\nreturn %y : f64 }}").f
    primal, gradient = ad.jit(function), ad.jit(ad.value_and_grad(function))
    x = np.random.default_rng(0).uniform(0, 0.5, size)
    for compiled in (primal, gradient):
        compiled(x, np.int64(16))
    # This resets the peak, so that compilation does not count.
    Path("/proc/self/clear_refs").write_text("5")
    before = read_megabytes("VmRSS")
    gradient_time = best_time(lambda: gradient(x, np.int64(steps)), repeats)
    peak = read_megabytes("VmHWM") - before
    return best_time(lambda: primal(x, np.int64(steps)), repeats), gradient_time, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", type=int, default=160_000, help="a multiple of 16")
    parser.add_argument("--checkpointed-steps", type=int, default=100_000)
    options = parser.parse_args()
    runs = [
        (name, body, n, n, 5) for name, body in LOOPS.items() for n in (options.n, 10 * options.n)
    ]
    runs += [
        (
            f"10,000 values, {growth}",
            CHECKPOINTED.replace("GROWTH", growth),
            10_000,
            options.checkpointed_steps,
            1,
        )
        for growth in ("sqrt", "log")
    ]
    print("| Loop | n | Primal, ms | Gradient, ms | Ratio | Peak memory added, MB |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for name, body, size, steps, repeats in runs:
        # A process of its own has no memory left over from another run.
        with multiprocessing.get_context("fork").Pool(1) as pool:
            primal, gradient, peak = pool.apply(measure, (body, size, steps, repeats))
        times = f"{primal * 1e3:.1f} | {gradient * 1e3:.1f} | {gradient / primal:.1f}"
        print(f"| {name} | {steps:,} | {times} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
