"""Options that change how functions are differentiated and compiled."""

import contextlib
from collections.abc import Iterator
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


def _check(name: str, value: Any) -> None:
    if name not in Options._fields:
        raise ValueError(f"unknown option {name!r}; there are {', '.join(Options._fields)}")
    if name == "cpu":
        if not isinstance(value, str):
            raise TypeError(
                f"the option cpu takes one of LLVM's names for a CPU, but got {value!r}"
            )
        return
    allowed = ("split", "first", "last") if name == "ties" else (False, True)
    if value not in allowed:
        raise ValueError(f"the option {name} must be one of {allowed}, but got {value!r}")


def set_default(name: str, value: Any) -> None:
    global _defaults
    _check(name, value)
    _defaults = _defaults._replace(**{name: value})
    _native.note_options_changed()


@contextlib.contextmanager
def overridden(**values: Any) -> Iterator[None]:
    for name, value in values.items():
        _check(name, value)
    merged = dict(overrides.get() or ()) | values
    token = overrides.set(tuple(sorted(merged.items())))
    try:
        yield
    finally:
        overrides.reset(token)
