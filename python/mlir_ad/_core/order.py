"""Counts the derivatives that enclose the code being traced.

A custom rule usually calls its own function, so tracing rules without bound would never end.
They are traced as deep as they can be needed, and not at all where nothing is differentiated.
"""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

_order: ContextVar[int] = ContextVar("order", default=0)
#: Grows whenever a trace comes to depend on the order, which tells `jit` how to cache it.
consultations = 0


def peek() -> int:
    return _order.get()


def consult() -> int:
    global consultations
    consultations += 1
    return _order.get()


@contextlib.contextmanager
def shifted(change: int) -> Iterator[None]:
    token = _order.set(_order.get() + change)
    try:
        yield
    finally:
        _order.reset(token)
