"""Ways to see values inside `jit`, and the steps of eager differentiation."""

import builtins
import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

from mlir_ad._eager.nodes import Hooks, Linearization, Node, installed_hooks
from mlir_ad._primitives.host import Arguments, call_host
from mlir_ad._transforms.linearization import stop_gradient

__all__ = ["Hooks", "Linearization", "Node", "callback", "hooks", "print"]


def _run(function: Callable[..., Any], arguments: Arguments, arrays: list[Any]) -> list[Any]:
    arguments.call(function, arrays)
    return []


def _call(label: str, identity: str, function: Callable[..., Any], args: Any, kwargs: Any) -> None:
    arguments, operands = Arguments.split(args, kwargs)
    run = functools.partial(_run, function, arguments)
    call_host(label, f"{identity} {arguments.identity}", run, [*map(stop_gradient, operands)], [])


def callback(
    callback: Callable[..., Any], *args: Any, ordered: bool = False, **kwargs: Any
) -> None:
    """Calls a Python function with the arrays' values whenever this line runs, under `jit` too.

    Calls are always in program order. Derivatives do not repeat them.
    """
    _call("callback", str(id(callback)), callback, args, kwargs)


def _print(fmt: str, /, *args: Any, **kwargs: Any) -> None:
    builtins.print(fmt.format(*args, **kwargs))


def print(fmt: str, *args: Any, ordered: bool = False, **kwargs: Any) -> None:
    """Prints `fmt.format(*args, **kwargs)` whenever this line runs, under `jit` too."""
    if not isinstance(fmt, str):
        raise TypeError("debug.print takes a format string first, as in debug.print('{}', x)")
    _call("print", ascii(fmt), functools.partial(_print, fmt), args, kwargs)


@contextlib.contextmanager
def hooks(hooks: Hooks) -> Iterator[None]:
    """Installs hooks for the eager derivatives that start in a `with` block, in this thread."""
    token = installed_hooks.set(hooks)
    try:
        yield
    finally:
        installed_hooks.reset(token)
