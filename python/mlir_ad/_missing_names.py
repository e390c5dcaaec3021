"""Tells a user who asks for a function of JAX that we lack how to run it."""

import functools
from types import ModuleType
from typing import NoReturn


def _refuse(module: str, name: str) -> NoReturn:
    message = f"module {module!r} has no attribute {name!r}"
    if not name.startswith("_"):
        message += (
            f". If `{module.replace('mlir_ad', 'jax', 1)}` has it, write the function with JAX, "
            "and compile that with `mlir_ad.jax.jit` or `mlir_ad.jax.grad`"
        )
    raise AttributeError(message)


def explain(*modules: ModuleType) -> None:
    for module in modules:
        vars(module)["__getattr__"] = functools.partial(_refuse, module.__name__)
