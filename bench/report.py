"""Makes the table and the plot of docs/performance.md from what `run.py --json` wrote."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import mlir_ad as ad
from run import load

PEERS = {"jax": "JAX", "torch": "PyTorch", "inductor": "torch.compile"}


def count_work(workload) -> tuple[float, float, int]:
    """The operations and bytes of one call, by the compiler's count, and the bytes of a float."""
    loss, params, data = workload(ad.numpy, ad.lax, np.random.default_rng(0))
    gradient = ad.jit(ad.value_and_grad(loss), profile=True)
    gradient(params, *data)
    kernels = gradient.profile()
    return sum(k.flops for k in kernels), sum(k.bytes for k in kernels), params[0].itemsize


def plot(speedups: dict[str, float], path: Path) -> None:
    figure, axes = plt.subplots(figsize=(7, 4.5), layout="constrained")
    axes.bar_label(axes.barh(list(speedups), speedups.values()), fmt="%.1f", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlim=0.8, xlabel="Speed-up of a gradient over the fastest peer")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    figure.savefig(path)


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("--gflops", type=float, required=True, help="what limits.c prints")
    parser.add_argument("--plot", type=Path, required=True)
    options = parser.parse_args()
    workloads, speedups = load(Path(__file__).with_name("workloads.py")), {}
    rates = "Speed-up", "Share of FMA limit", "GB/s"
    print_row("Class", "Workload", "mlir-ad", *PEERS.values(), *rates)
    print("| --- | --- |" + " ---: |" * 7)
    for name, row in json.loads(options.json.read_text()).items():
        (kind, workload), ours = workloads[name], row["mlir_ad"]["call"]
        speedups[name] = min(row[peer]["call"] for peer in PEERS if peer in row) / ours
        flops, bytes_, width = count_work(workload)
        times = (f"{row[s]['call'] * 1e6:,.1f}" if s in row else "" for s in ("mlir_ad", *PEERS))
        share = flops / ours / (options.gflops * 1e9 * 4 / width)
        rates = f"{speedups[name]:.1f}", f"{share:.0%}", f"{bytes_ / ours / 1e9:.0f}"
        print_row(kind, f"`{name}`", *times, *rates)
    plot(speedups, options.plot)


if __name__ == "__main__":
    main()
