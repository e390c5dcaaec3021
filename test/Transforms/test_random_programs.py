"""Checks every transform on random programs.

`MLIR_AD_SEEDS=0:10000` chooses the seeds. A program that fails is shrunk, and written to a file.
"""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from derivative_checks import PrimalError, Subject, check
from random_programs import Program
from stock_tools import ToolError

SEEDS = range(*map(int, os.environ.get("MLIR_AD_SEEDS", "0:48").split(":")))
# Starting the tools costs more than a small program does.
PROGRAMS_PER_TEST = 8
# In one test. About one program in a thousand has no expected value.
MOST_NOT_RUN = 1


class Outcome(NamedTuple):
    fault: str | None = None
    #: The programs that stock MLIR 22 cannot run, such as some that slice an empty tensor.
    not_run: tuple[str, ...] = ()


def run(programs: list[Program]) -> Outcome:
    try:
        subjects = [Subject(p.name, p.args, p.wrt) for p in programs]
        text, plain = "\n".join(p.text for p in programs), "\n".join(p.plain_text for p in programs)
        not_smooth = check(text, subjects, with_back_end=True, plain_text=plain)
    except PrimalError as error:
        if len(programs) == 1:
            return Outcome(not_run=(f"{programs[0].name}: {error.__cause__}",))
        faults, not_run = zip(*(run([program]) for program in programs), strict=True)
        return Outcome(next(filter(None, faults), None), sum(not_run, ()))
    except (AssertionError, ToolError, ValueError, IndexError) as error:
        return Outcome(str(error))
    assert len(not_smooth) <= 1 + len(programs) // 2, "too few programs could be checked"
    return Outcome()


def find_fault(programs: list[Program]) -> str | None:
    return run(programs).fault


def shrink(program: Program) -> Program:
    for label in list(program.statements):
        if label in program.statements:
            smaller = Program(program.seed, {*program.skipped, label})
            program = smaller if find_fault([smaller]) else program
    return program


@pytest.mark.parametrize("first", SEEDS[::PROGRAMS_PER_TEST])
def test_random_programs(first: int, tmp_path: Path) -> None:
    programs = [Program(seed) for seed in range(first, min(first + PROGRAMS_PER_TEST, SEEDS.stop))]
    fault, not_run = run(programs)
    assert len(not_run) <= MOST_NOT_RUN, not_run
    if fault:
        for program in programs:
            if find_fault([program]):
                small = shrink(program)
                path = tmp_path / f"{small.name}.mlir"
                point = [np.asarray(a).tolist() for a in small.args]
                path.write_text(f"// wrt {small.wrt} at {point}\n{small.text}")
                pytest.fail(f"{path}: {find_fault([small])}")
        pytest.fail(fault)
