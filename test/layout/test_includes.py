"""No folder of the C++ is in a circle of includes. `lint-imports` does the same for Python."""

import graphlib
import re
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]
#: The public headers of `Compile`. Users know the JIT as the run-time library.
OF_COMPILE = {"AD/Runtime/Executable.h", "AD/Runtime/AheadOfTime.h"}
HEADERS = [ROOT / "lib", ROOT / "include", ROOT / "lib/AD/Codegen"]


def folder_of(file):
    name = "/".join(file.relative_to(ROOT).parts[1:])
    if name in OF_COMPILE:
        return "AD/Compile"
    if file.is_relative_to(ROOT / "include/AD/Codegen"):
        return "the options of AD/Codegen"
    return name.removesuffix(".h") if name == "AD/Pipeline.h" else name.rpartition("/")[0]


def test_folders_include_each_other_in_one_direction():
    uses = defaultdict(set)
    for file in (f for top in HEADERS[:2] for f in top.rglob("*") if f.suffix in (".h", ".cpp")):
        for name in re.findall(r'#include "(.*)"', file.read_text()):
            uses[folder_of(file)] |= {
                folder_of(top / name) for top in HEADERS if (top / name).exists()
            }
        uses[folder_of(file)].discard(folder_of(file))
    order = list(graphlib.TopologicalSorter(uses).static_order())
    assert order.index("AD/Analysis") < order.index("AD/Builders") < order.index("AD/Rules")
    assert not uses["AD/Runtime"]
