"""Measures the first call of each gradient, beside JAX's: its time, and the process's peak memory.

Each call has a fresh process. Ours runs with an empty object cache, and again with that cache.
"""

import argparse
import multiprocessing
import os
import resource
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from harness import load
from systems import SYSTEMS


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def call_once(system: str, path: Path, name: str) -> tuple[float, float, float]:
    """The seconds, the peak memory, and how much of that the call added."""
    xp, lax, prepare = SYSTEMS[system]()
    loss, params, data = load([path])[name][1](xp, lax, np.random.default_rng(0))
    call, convert = prepare(loss)
    args, before = convert(params, data), peak_megabytes()
    start = time.perf_counter()
    call(*args)
    return time.perf_counter() - start, peak_megabytes(), peak_megabytes() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads; all by default")
    parser.add_argument("--workloads", type=Path, default=Path(__file__).with_name("workloads.py"))
    options = parser.parse_args()
    print(f"{'s, MB (added)':20}{'cold':>24}{'warm':>24}{'JAX':>24}")
    ratios = []
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for name in options.names or load([options.workloads]):
            systems = "mlir_ad", "mlir_ad", "jax"
            runs = [pool.submit(call_once, s, options.workloads, name).result() for s in systems]
            print(f"{name:20}", *("{:10.3f} {:5.0f} ({:4.0f})".format(*run) for run in runs))
            ratios.append([run[0] / runs[-1][0] for run in runs[:2]])
    cold, warm = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"geometric mean of the time over JAX's: cold {cold:.2f}, warm {warm:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["MLIR_AD_CACHE_DIR"] = cache
        main()
