"""The array functions by name, for the layers below them.

Arithmetic on a dynamic size may give an array, and an operand may be a list. `mlir_ad.numpy` and
`mlir_ad.scipy.special` fill these tables when the package is imported.
"""

from collections.abc import Callable
from typing import Any

numpy: dict[str, Callable[..., Any]] = {}
special: dict[str, Callable[..., Any]] = {}
