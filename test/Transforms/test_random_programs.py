"""Checks every transform on random programs.

`MLIR_AD_SEEDS=0:10000` chooses the seeds. A program that fails is shrunk, and written to a file.
"""

import os
import warnings
from pathlib import Path

import numpy as np
import pytest
from derivative_checks import PrimalError, Subject, check
from random_programs import Program
from stock_tools import ToolError

SEEDS = range(*map(int, os.environ.get("MLIR_AD_SEEDS", "0:48").split(":")))
# Starting the tools costs more than a small program does.
PROGRAMS_PER_TEST = 8


def find_fault(programs: list[Program]) -> str | None:
    try:
        subjects = [Subject(p.name, p.args, p.wrt) for p in programs]
        text, plain = "\n".join(p.text for p in programs), "\n".join(p.plain_text for p in programs)
        not_smooth = check(text, subjects, with_back_end=True, plain_text=plain)
    except PrimalError:
        # Stock MLIR 22 fails on a few valid programs, such as some that slice an empty tensor.
        if len(programs) == 1:
            warnings.warn(f"stock MLIR cannot run {programs[0].name}", stacklevel=1)
            return None
        return next(filter(None, (find_fault([program]) for program in programs)), None)
    except (AssertionError, ToolError, ValueError, IndexError) as error:
        return str(error)
    assert len(not_smooth) <= 1 + len(programs) // 2, "too few programs could be checked"
    return None


def shrink(program: Program) -> Program:
    for label in list(program.statements):
        if label in program.statements:
            smaller = Program(program.seed, {*program.skipped, label})
            program = smaller if find_fault([smaller]) else program
    return program


@pytest.mark.parametrize("first", SEEDS[::PROGRAMS_PER_TEST])
def test_random_programs(first: int, tmp_path: Path) -> None:
    programs = [Program(seed) for seed in range(first, min(first + PROGRAMS_PER_TEST, SEEDS.stop))]
    if fault := find_fault(programs):
        for program in programs:
            if find_fault([program]):
                small = shrink(program)
                path = tmp_path / f"{small.name}.mlir"
                point = [np.asarray(a).tolist() for a in small.args]
                path.write_text(f"// wrt {small.wrt} at {point}\n{small.text}")
                pytest.fail(f"{path}: {find_fault([small])}")
        pytest.fail(fault)
