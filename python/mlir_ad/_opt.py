"""The command `ad-opt` of an installed package."""

import os
import sys

from mlir_ad import _native


def main() -> int:
    return _native.run_opt([*map(os.fsencode, sys.argv)])
