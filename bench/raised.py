"""Times kernels on memrefs after --ad-raise, and their gradients, on our back end with one thread.

python bench/raised.py [kernels] [--ad-opt build/bin/ad-opt]
"""

import argparse
import subprocess
import timeit

import numpy as np

import mlir_ad as ad
from affine_kernels import KERNELS, translate

#: Kernels of n³ steps get the smaller size.
CUBIC, SQUARE = 200, 500
CUBIC_KERNELS = {"gemm", "two_mm", "syrk", "cholesky", "lu"}


def measure(name: str, ad_opt: str, options: str) -> str:
    n = CUBIC if name in CUBIC_KERNELS else SQUARE
    kernel = translate(KERNELS[name], n)
    command = [ad_opt, f"--ad-raise={options}", "--ad-derive=func=f mode=vjp"]
    module = ad.parse(subprocess.check_output(command, input=kernel.text, text=True))
    arrays = kernel.draw(np.random.default_rng(0))
    seeds = [np.ones_like(arrays[position]) for position in kernel.written]
    primal, gradient = (
        1e3 * min(timeit.repeat(call, number=1, repeat=15))
        for call in (lambda: module.f(*arrays), lambda: module.f_vjp(*arrays, *seeds))
    )
    return f"| {name} | {n} | {primal:.3g} | {gradient:.3g} | {gradient / primal:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", default=KERNELS)
    parser.add_argument("--ad-opt", default="ad-opt")
    parser.add_argument("--options", default="", help="those of --ad-raise, such as linalg=false")
    options = parser.parse_args()
    ad.config.update("threads", 1)
    print("| Kernel | n | Primal, ms | Primal and gradient, ms | Ratio |\n" + "| --- " * 5 + "|")
    for name in options.kernels:
        print(measure(name, options.ad_opt, options.options), flush=True)


if __name__ == "__main__":
    main()
