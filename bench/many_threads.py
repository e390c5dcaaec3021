#!/usr/bin/env python3
"""Show how the benchmarks divide among 16 and 64 threads, on a machine that has fewer cores.

Each kernel is weighed by its time on one thread. This shows structure, and measures no speed-up.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import mlir_ad as ad
from harness import load
from run_programs import PROGRAMS, make

THREAD_COUNTS = 16, 64
CALLS = 5

#: Makes a function with `profile=True`, and its arguments.
Maker = Callable[[], tuple[Any, tuple[Any, ...]]]


def own_losses() -> Iterator[tuple[str, Maker]]:
    for name, (_, workload) in load([Path(__file__).with_name("workloads.py")]).items():
        loss, params, data = workload(ad.numpy, ad.lax, np.random.default_rng(0))
        gradient, args = ad.value_and_grad(loss), (params, *data)
        yield name, lambda f=gradient, args=args: (ad.jit(f, profile=True), args)


def jax_programs() -> Iterator[tuple[str, Maker]]:
    from mlir_ad import jax

    for name, (_, workload) in load(PROGRAMS).items():
        is_loss, function, args = make(workload)
        wrap = jax.value_and_grad if is_loss else jax.jit
        yield name, lambda wrap=wrap, f=function, args=args: (wrap(f, profile=True), args)


def profile(maker: Maker, threads: int) -> tuple[float, dict[tuple[str, str], Any]]:
    """The seconds of a call, and each kernel's row with the seconds of a call."""
    ad.config.update("threads", threads)
    function, args = maker()
    function(*args)
    cold = {row[:2]: row.seconds for row in function.profile()}
    start = time.perf_counter()
    for _ in range(CALLS):
        function(*args)
    seconds = time.perf_counter() - start
    return seconds / CALLS, {
        row[:2]: row._replace(seconds=(row.seconds - cold[row[:2]]) / CALLS)
        for row in function.profile()
    }


def describe(maker: Maker) -> list[str]:
    total, alone = profile(maker, 1)
    kernels = {threads: profile(maker, threads)[1] for threads in (2, *THREAD_COUNTS)}
    counts = [sum(row.calls for row in rows.values()) // (CALLS + 1) for rows in kernels.values()]
    cells = ["/".join(f"{count:,}" for count in dict.fromkeys(counts))]
    # Equal kernels share a name, and tiles decide which are equal, so only places are compared.
    places = dict.fromkeys((place for _, place in alone), 0.0)
    for (_, place), row in alone.items():
        places[place] += row.seconds
    for threads in THREAD_COUNTS:
        rows = kernels[threads].values()
        spent = {place: sum(r.seconds for r in rows if r.location == place) for place in places}
        shared = [r for r in rows if r.tasks > 1 and r.location in places]
        weights = [places[r.location] * r.seconds / spent[r.location] for r in shared]
        cells.append(f"{1 - sum(weights) / total:.0%}")
        if not shared:
            cells += ["", ""]
            continue
        tasks = statistics.harmonic_mean([min(r.tasks, threads) for r in shared], weights)
        cells += [f"{tasks:.0f}", f"{statistics.fmean([r.balance for r in shared], weights):.0%}"]
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads; all by default")
    parser.add_argument("--programs", action="store_true", help="the JAX programs, not our losses")
    options = parser.parse_args()
    columns = [f"{what} at {n}" for n in THREAD_COUNTS for what in ("Serial", "Tasks", "Balance")]
    print(f"| Workload | Launches | {' | '.join(columns)} |\n| --- |" + " ---: |" * 7)
    for name, maker in jax_programs() if options.programs else own_losses():
        if not options.names or name in options.names:
            print(f"| `{name}` | {' | '.join(describe(maker))} |", flush=True)


if __name__ == "__main__":
    main()
