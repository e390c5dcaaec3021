"""Makes the tables and the plot of docs/performance.md from what the benchmarks' `--json` wrote."""

import argparse
import json
import statistics
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import mlir_ad as ad
from harness import Row, Workload, fastest_peer, load
from run_programs import PROGRAMS

PEERS = {"jax": "JAX", "torch": "PyTorch", "inductor": "torch.compile"}


def count_work(workload: Workload) -> tuple[float, float, int]:
    """The operations and bytes of one call, by the compiler's count, and the bytes of a float."""
    loss, params, data = workload(ad.numpy, ad.lax, np.random.default_rng(0))
    gradient = ad.jit(ad.value_and_grad(loss), profile=True)
    gradient(params, *data)
    kernels = gradient.profile()
    return sum(k.flops for k in kernels), sum(k.bytes for k in kernels), params[0].itemsize


def speedup(row: Row) -> float:
    return fastest_peer(row) / row["mlir_ad"]["call"]


def plot(panels: dict[str, dict[str, Row]], path: Path) -> None:
    figure, all_axes = plt.subplots(ncols=len(panels), figsize=(10, 5), layout="constrained")
    for axes, (label, rows) in zip(all_axes, panels.items(), strict=True):
        axes.bar_label(axes.barh(list(rows), [*map(speedup, rows.values())]), fmt="%.1f", padding=3)
        axes.axvline(1, color="black", linewidth=1)
        axes.set(xscale="log", xlabel=label)
        axes.set_xlim(0.8, 1.5 * axes.get_xlim()[1])
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        axes.invert_yaxis()
    plt.rcParams["svg.fonttype"] = "none"
    figure.savefig(path)


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |")


def print_heading(*cells: str) -> None:
    print_row(*cells)
    print_row("---", "---", *["---:"] * (len(cells) - 2))


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.{1 if seconds < 1e-4 else 0}f}"


def report_programs(rows: dict[str, Row]) -> None:
    programs = load(PROGRAMS)
    print_heading(
        "Class", "Program", "mlir-ad", "JAX", "Speed-up", "First call", "JAX's first call"
    )
    firsts = {name: (r["mlir_ad"]["first"], fastest_peer(r, "first")) for name, r in rows.items()}
    for name, row in rows.items():
        times = map(microseconds, (row["mlir_ad"]["call"], fastest_peer(row)))
        first = (f"{seconds:.2f}" for seconds in firsts[name])
        print_row(programs[name][0], f"`{name}`", *times, f"{speedup(row):.1f}", *first)
    ratios = [ours / theirs for ours, theirs in firsts.values()]
    mean = statistics.geometric_mean(ratios)
    print(f"\nA first call takes {mean:.2f} of JAX's time, and {max(ratios):.2f} at most.\n")


def report_gradients(rows: dict[str, Row], gflops: float) -> None:
    workloads = load([Path(__file__).with_name("workloads.py")])
    rates = "Speed-up", "Share of FMA limit", "GB/s"
    print_heading("Class", "Workload", "mlir-ad", *PEERS.values(), *rates)
    for name, row in rows.items():
        (kind, workload), ours = workloads[name], row["mlir_ad"]["call"]
        flops, bytes_, width = count_work(workload)
        times = (microseconds(row[s]["call"]) if s in row else "" for s in ("mlir_ad", *PEERS))
        share = flops / ours / (gflops * 1e9 * 4 / width)
        rates = f"{speedup(row):.1f}", f"{share:.0%}", f"{bytes_ / ours / 1e9:.0f}"
        print_row(kind, f"`{name}`", *times, *rates)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path, help="from run_programs.py")
    parser.add_argument("gradients", type=Path, help="from run.py")
    parser.add_argument("--gflops", type=float, required=True, help="what limits.c prints")
    parser.add_argument("--plot", type=Path, required=True)
    options = parser.parse_args()
    programs, gradients = (json.loads(p.read_text()) for p in (options.programs, options.gradients))
    report_gradients(gradients, options.gflops)
    print()
    report_programs(programs)
    panels = {
        "JAX programs: speed-up over JAX": programs,
        "Our own losses: speed-up over the fastest peer": gradients,
    }
    plot(panels, options.plot)


if __name__ == "__main__":
    main()
