"""Finds the user's line, for locations in the IR and for messages."""

import functools
import os
import sys
from contextvars import ContextVar
from typing import NamedTuple

from mlir_ad._ir.builder import UNKNOWN_LOCATION
from mlir_ad._ir.types import quote

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_quote_path = functools.lru_cache(maxsize=1024)(quote)


class Location(NamedTuple):
    file: str
    line: int

    @property
    def mlir(self) -> str:
        return f"loc({_quote_path(self.file)}:{self.line}:0)" if self.line else UNKNOWN_LOCATION

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


#: The line to report while operations are emitted for a program that was traced before.
pinned: ContextVar[Location | None] = ContextVar("pinned_location", default=None)


def user_location() -> Location:
    if location := pinned.get():
        return location
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(PACKAGE) and frame.f_back:
        frame = frame.f_back
    return Location(frame.f_code.co_filename, frame.f_lineno or 0)
