import subprocess
import sys
from pathlib import Path

import pytest
from running_examples import run_snippets

ROOT = Path(__file__).parents[2]
PAGES = [
    page
    for page in [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text() and page.name not in ("jax.md", "pytorch.md")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run(page):
    """Those that need JAX or PyTorch are run with the peers."""
    run_snippets(page, lambda snippet: "import jax" not in snippet)


def test_reference_is_current():
    made = subprocess.check_output(
        [sys.executable, ROOT / "scripts/python_reference.py"], text=True
    )
    assert made == (ROOT / "docs/python-reference.md").read_text()
