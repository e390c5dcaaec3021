"""A function of JAX as the text of a module."""

from collections.abc import Callable, Sequence
from typing import Any

from mlir_ad._core import options, order
from mlir_ad._core.compilation import source_of
from mlir_ad._core.staging import stage
from mlir_ad._ir.builder import Builder
from mlir_ad._ir.function import Module, link
from mlir_ad._jax import arrays, programs, releases
from mlir_ad._jax.values import UnsupportedError, type_of_aval


def to_mlir(fun: Callable[..., Any], args: Sequence[Any], name: str, depth: int) -> str:
    if not (name.isascii() and name.isidentifier()):
        raise ValueError(f"{name!r} cannot be the name of a function")
    arguments = programs.Arguments.split(args, {}, {})
    program = programs.plain(fun, arguments, [*map(arrays.aval_of, arguments.leaves)])
    if program.closed_over:
        raise TypeError("the function closes over a value that JAX traces")
    types = [type_of_aval(releases.physical(aval)) for aval in program.inputs]
    with order.shifted(depth - order.peek()):
        (function, captures), _ = stage("to_mlir", program.run, types, embeds=True)
    b = Builder(function.location)
    operands = [*map(b.add_argument, types)]
    operands += map(b.constant, captures, function.argument_types[len(types) :])
    module = link(b.finish(name, b.inline(function, operands)))
    if module.host_functions:
        label = module.host_functions[0].name.removeprefix("host_").rpartition("_")[0]
        raise UnsupportedError(f"'{label}' calls back into Python, which a file of MLIR cannot")
    text = str(module.text).replace(f"@{module.entry}(", f"@{name}(", 1)
    return source_of(Module(name, text, module.libraries, []), options.current()).print_ir(False)
