"""Runs the programs of `examples/` and of the docs, and reads what they print."""

import re
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, *arguments, with_errors=False):
    done = subprocess.run(
        [sys.executable, EXAMPLES / name, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr * with_errors


def numbers_after(label, output):
    return [
        float(n)
        for n in re.findall(r"-?[\d.]+(?:e[-+]\d+)?", output.split(label)[1].splitlines()[0])
    ]


def run_snippets(page, is_wanted=lambda _: True):
    snippets = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    text = "\n".join(filter(is_wanted, snippets))
    assert text
    exec(compile(text, str(page), "exec"), {"__name__": "snippets"})
