"""Writes small modules for the fuzzer to start from: write_seeds.py FOLDER"""

import re
import sys
from pathlib import Path

from random_programs import Program

TESTS = Path(__file__).parents[1]


def split_functions(text):
    """Each function as a module of its own, after the aliases and the functions that it names."""
    header, *functions = re.split(r"^(?=func\.func)", re.sub(r"//.*", "", text), flags=re.M)
    named = {re.search(r"@\w+", function)[0]: function for function in functions}

    def reach(name, seen):
        if name in named and name not in seen:
            seen[name] = named[name]
            for callee in re.findall(r"@\w+", named[name]):
                reach(callee, seen)
        return seen

    return [header + "".join(reversed(reach(name, {}).values())) for name in named]


if __name__ == "__main__":
    seeds = [Program(seed).text for seed in range(100)]
    for path in sorted(TESTS.rglob("*.mlir")):
        for part in path.read_text().split("// -----"):
            seeds += split_functions(part)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for number, text in enumerate(seeds):
        (folder / f"seed-{number}.mlir").write_text(text)
