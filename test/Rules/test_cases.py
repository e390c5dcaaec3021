"""Checks each public function of cases/ in forward and reverse mode, at second order and batched.

A comment `// AT: x(3, 4), 2` before a function gives its arguments. `x` and `z` draw real and
complex arrays, and they are the default for static types.
"""

import re
from pathlib import Path

import numpy as np
import pytest
from derivative_checks import Subject, check
from stock_tools import ad_opt, signatures

CASES = sorted(Path(__file__).with_name("cases").glob("*.mlir"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case(path: Path) -> None:
    random = np.random.default_rng(1)

    def x(*shape: int) -> np.ndarray:
        return random.uniform(0.2, 0.9, shape)

    def z(*shape: int) -> np.ndarray:
        return x(*shape) - 1j * x(*shape)

    text = path.read_text()
    given = {name: at for at, name in re.findall(r"// AT: (.*)\nfunc\.func @(\w+)", text)}
    subjects = []
    for name, (inputs, _) in signatures(ad_opt(text)).items():
        if name in given:
            args = eval(f"[{given[name]}]", {"x": x, "z": z})
        else:
            args = [(z if t.is_complex else x)(*map(int, t.dims)) for t in inputs]
        subjects.append(Subject(name, args))
    assert subjects
    assert check(text, subjects) == []
