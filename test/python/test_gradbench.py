"""The tool's protocol, on inputs whose answers are known. GradBench itself validates the rest."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

TOOL = Path(__file__).parents[2] / "bench/gradbench/run.py"


def test_session():
    runs = {"min_runs": 2, "min_seconds": 0}
    calls = [
        ("hello", "double", 3, 6),
        ("lse", "gradient", {"x": [1, 1]} | runs, [0.5, 0.5]),
        ("det", "gradient", {"A": [1, 2, 3, 4], "ell": 2} | runs, [4, -3, -2, 1]),
        ("kmeans", "dir", {"points": [[0], [2]], "centroids": [[3]]} | runs, [[2]]),
        ("saddle", "rf", {"start": [1, 1]} | runs, [0, 0, 0, 0]),
    ]
    messages = [{"kind": "start"}, {"kind": "define", "module": "unknown"}]
    messages += [
        {"kind": "evaluate", "module": m, "function": f, "input": x} for m, f, x, _ in calls
    ]
    lines = "".join(json.dumps({"id": i} | message) + "\n" for i, message in enumerate(messages))
    printed = subprocess.check_output([sys.executable, TOOL], input=lines, text=True)
    start, refusal, *answers = map(json.loads, printed.splitlines())
    assert (start, refusal["success"]) == ({"id": 0, "tool": "mlir-ad"}, False)
    for answer, (*_, wanted) in zip(answers, calls, strict=True):
        np.testing.assert_allclose(answer["output"], wanted, atol=1e-4)
    assert len(answers[-1]["timings"]) == 2
