import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [
    page
    for page in [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run(page):
    snippets = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    exec(compile("\n".join(snippets), str(page), "exec"), {"__name__": "snippets"})


def test_reference_is_current():
    made = subprocess.check_output(
        [sys.executable, ROOT / "scripts/python_reference.py"], text=True
    )
    assert made == (ROOT / "docs/python-reference.md").read_text()
