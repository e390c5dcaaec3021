"""Tells what a frame of Python is in the middle of.

`float(x)`, `math.sin(x)` and `array[i] = x` all reach `__float__`. Only the first asks to leave the
derivative behind, and the others must not do so unseen.
"""

import dis
import functools
from types import CodeType, FrameType, ModuleType
from typing import Any

import numpy as np

#: Their results are piecewise constant, so no derivative is lost.
_STEP_FUNCTIONS = {"ceil", "floor", "isclose", "isfinite", "isinf", "isnan"}


def is_running(frame: FrameType, instruction: str) -> bool:
    return frame.f_code.co_code[frame.f_lasti] == dis.opmap[instruction]


@functools.lru_cache(maxsize=1024)
def _dotted_name(code: CodeType, offset: int) -> list[str]:
    """The names that are loaded from where the call at `offset` starts in the source."""
    earlier = [each for each in dis.get_instructions(code) if each.offset <= offset]
    starts = [
        each.positions and (each.positions.lineno, each.positions.col_offset) for each in earlier
    ]
    return [
        each.argval
        for each, start in zip(earlier, starts, strict=True)
        if start == starts[-1] and each.opname.startswith("LOAD_") and isinstance(each.argval, str)
    ]


def called_math_function(frame: FrameType) -> str | None:
    """The smooth function of `math`, or NumPy's float type, that the frame is calling."""
    first, *attributes = _dotted_name(frame.f_code, frame.f_lasti) or [""]
    callee: Any = frame.f_locals.get(first, frame.f_globals.get(first))
    for name in attributes:
        callee = vars(callee).get(name) if isinstance(callee, ModuleType) else None
    if isinstance(callee, type) and issubclass(callee, np.inexact):
        return f"numpy.{callee.__name__}"
    if (
        getattr(callee, "__module__", None) not in ("math", "cmath")
        or callee.__name__ in _STEP_FUNCTIONS
    ):
        return None
    return f"{callee.__module__}.{callee.__name__}"
