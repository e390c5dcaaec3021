"""Options that change how functions are differentiated and compiled."""

from contextvars import ContextVar
from typing import Any, NamedTuple

from mlir_ad import _native


class Options(NamedTuple):
    ties: str = "split"
    strong_zero: bool = True
    debug_nans: bool = False
    disable_jit: bool = False
    optimize: bool = True
    cpu: str = ""


_defaults = Options()
#: Pairs of name and value, which hold in the current thread or task only.
overrides: ContextVar[tuple[tuple[str, Any], ...] | None] = ContextVar("overrides", default=None)


def current() -> Options:
    changed = overrides.get()
    return _defaults._replace(**dict(changed)) if changed else _defaults


def set_default(name: str, value: Any) -> None:
    global _defaults
    _defaults = _defaults._replace(**{name: value})
    _native.note_options_changed()
