"""A file as editors save it gives the same result as a clean one, or names the cause."""

from pathlib import Path

import pytest
from stock_tools import AD_OPT, ToolError, run_tool

import mlir_ad as ad

CLEAN = """// Größe: x²
func.func @f(%x: f64) -> f64 {
  %y = arith.mulf %x, %x : f64  // squared
  return %y : f64
}
"""
SAVED = {
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "tabs": CLEAN.replace(" ", "\t").encode(),
    "no last newline": CLEAN.rstrip().encode(),
    "Windows-1252": CLEAN.encode("cp1252"),
}


def differentiate(path: Path, contents: bytes) -> str:
    path.write_bytes(contents)
    return run_tool(AD_OPT, path, "--ad-derive=func=f mode=grad", "--ad-differentiate")


@pytest.mark.parametrize("how", SAVED)
def test_same_result(how, tmp_path):
    path = tmp_path / "f.mlir"
    assert differentiate(path, CLEAN.encode()) == differentiate(path, SAVED[how])
    assert ad.grad(ad.load(path).f)(3.0) == 6


def test_utf16_is_named(tmp_path):
    path, message = tmp_path / "f.mlir", r"f\.mlir:1: error: the file is UTF-16"
    with pytest.raises(ToolError, match=message):
        differentiate(path, CLEAN.encode("utf-16"))
    with pytest.raises(ad.errors.CompileError, match=message):
        ad.load(path)
