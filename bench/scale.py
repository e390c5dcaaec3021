"""Times ad-opt on ever larger programs, and measures its memory: scale.py [path of ad-opt]"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZES = 1_000, 10_000
OPS = "math.sin {0}", "arith.mulf {0}, %x", "arith.addf {0}, %x", "math.tanh {0}"


def chain(count: int, type_: str) -> list[str]:
    """Each op takes the result of the one before."""
    ops = (OPS[i % len(OPS)].format(f"%v{i}") for i in range(count))
    return [f"%v{i + 1} = {op} : {type_}" for i, op in enumerate(ops)]


def fan_out(count: int, type_: str) -> list[str]:
    """The sum of many terms, each of which reads the argument."""
    lines = []
    for i in range(0, count, 4):
        factor = f"dense<{i + 2}.0>" if type_.startswith("tensor") else f"{i + 2}.0"
        lines += [
            f"%v{i + 1} = arith.constant {factor} : {type_}",
            f"%v{i + 2} = arith.mulf %v{i + 1}, %x : {type_}",
            f"%v{i + 3} = math.tanh %v{i + 2} : {type_}",
            f"%v{i + 4} = arith.addf %v{i}, %v{i + 3} : {type_}",
        ]
    return lines


def measure(command: list[str]) -> str:
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen([*command, "-o", os.devnull]).pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return f"{time.perf_counter() - start:8.2f} s {usage.ru_maxrss / 1024:6.0f} MB"


def main(ad_opt: str = str(Path(__file__).parents[1] / "build/bin/ad-opt")) -> None:
    print(f"{'':36}{'differentiate':>20}{'and compile':>20}")
    with tempfile.TemporaryDirectory() as folder:
        for type_ in ("f64", "tensor<100xf32>"):
            for shape, count in ((shape, n) for shape in (chain, fan_out) for n in SIZES):
                path = Path(folder, "f.mlir")
                head = f"func.func @f(%x: {type_}) -> {type_} {{ %v0 = math.cos %x : {type_}"
                tail = f"return %v{count} : {type_} }}"
                path.write_text("\n".join([head, *shape(count, type_), tail]))
                derive = [ad_opt, str(path), "--ad-derive=func=f mode=vjp"]
                passes = "--ad-differentiate", f"--ad-compile=output={folder}/f.o"
                figures = "".join(measure([*derive, each]) for each in passes)
                print(f"{type_:18}{shape.__name__:10}{count:8,}{figures}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
