"""Runs unmodified JAX programs, and those of its libraries. It needs the package `jax`."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from mlir_ad._jax import export, wrapping
from mlir_ad._jax.compiled import Compiled
from mlir_ad._jax.programs import Gradient, as_argnums
from mlir_ad._jax.values import UnsupportedError
from mlir_ad._transforms.derivatives import require_callable

__all__ = ["UnsupportedError", "from_jax", "grad", "jit", "to_mlir", "value_and_grad", "wrap"]

_Numbers = int | Sequence[int] | None
_Names = str | Iterable[str] | None


def jit(
    fun: Callable[..., Any] | None = None,
    /,
    *,
    static_argnums: _Numbers = None,
    static_argnames: _Names = None,
    donate_argnums: _Numbers = None,
    donate_argnames: _Names = None,
    inline: bool = False,
    keep_unused: bool = False,
    profile: bool = False,
) -> Any:
    """`jax.jit`, compiled by us. Derivatives inside `fun` are JAX's.

    Args:
        static_argnums, static_argnames: Arguments that `fun` sees as they are. They must be
            hashable, and each new value compiles anew.
        donate_argnums, donate_argnames, inline, keep_unused: Accepted, and without effect.
        profile: Times each kernel, for the method `profile`.
    """

    def decorate(fun: Callable[..., Any]) -> Compiled:
        require_callable(fun, "jit")
        return Compiled(fun, None, static_argnums, static_argnames, profile)

    return decorate if fun is None else decorate(fun)


def value_and_grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
    *,
    static_argnums: _Numbers = None,
    static_argnames: _Names = None,
    profile: bool = False,
) -> Any:
    """`jax.jit(jax.value_and_grad(fun))`, differentiated and compiled by us."""
    require_callable(fun, "value_and_grad")
    gradient = Gradient(True, as_argnums(argnums), has_aux, holomorphic, allow_int)
    return Compiled(fun, gradient, static_argnums, static_argnames, profile)


def grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
    *,
    static_argnums: _Numbers = None,
    static_argnames: _Names = None,
    profile: bool = False,
) -> Any:
    """`jax.jit(jax.grad(fun))`, differentiated and compiled by us."""
    require_callable(fun, "grad")
    gradient = Gradient(False, as_argnums(argnums), has_aux, holomorphic, allow_int)
    return Compiled(fun, gradient, static_argnums, static_argnames, profile)


def from_jax(
    fun: Callable[..., Any], *, static_argnums: _Numbers = None, static_argnames: _Names = None
) -> Callable[..., Any]:
    """A function of JAX as one of ours, for `jit`, `vmap`, `sparse_jacobian` and the rest."""
    require_callable(fun, "from_jax")
    compiled = Compiled(fun, None, static_argnums, static_argnames)

    @functools.wraps(fun, updated=())
    def translated(*args: Any, **kwargs: Any) -> Any:
        return compiled.call_as_ours(*args, **kwargs)

    return translated


def wrap(fun: Callable[..., Any]) -> Callable[..., Any]:
    """One of our functions as one of JAX, for `jax.jit`, `jax.grad`, `jax.vmap` and the rest.

    Its arguments are trees of arrays. Reverse mode runs `fun` again, fused with its adjoint.
    """
    require_callable(fun, "wrap")
    return wrapping.wrap(fun)


def to_mlir(fun: Callable[..., Any], *args: Any, name: str = "main", order: int = 2) -> str:
    """The text of a module for `ad-opt`, whose function `name` is `fun` for arguments like these.

    That function takes the leaves of the arguments, returns those of the result, and holds the
    arrays that were closed over. Custom rules are kept for derivatives up to `order`.
    """
    require_callable(fun, "to_mlir")
    return export.to_mlir(fun, args, name, order)
