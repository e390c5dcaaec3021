"""A traced `jit` function: its machine code, and its IR at each stage on the way there."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mlir_ad import _native
from mlir_ad._core import trees
from mlir_ad._core.compilation import compile_module, make_program, source_of
from mlir_ad._core.options import Options
from mlir_ad._ir.builder import Builder, names
from mlir_ad._ir.function import Module, signature
from mlir_ad._ir.types import ArrayType


class KernelProfile(NamedTuple):
    """The totals of one kernel over all calls."""

    name: str
    location: str
    calls: int
    seconds: float
    flops: float
    bytes: float
    #: The most threads that a call of the kernel can use.
    tasks: int
    #: The mean time of the tasks that ran, over that of the longest.
    balance: float

    def __str__(self) -> str:
        flops, traffic = (
            n / 1e9 / self.seconds if self.seconds else 0 for n in (self.flops, self.bytes)
        )
        return (
            f"{1e3 * self.seconds:10.3f} ms {self.calls:8} calls {flops:8.1f} GFLOP/s "
            f"{traffic:7.1f} GB/s  {self.name}  {self.location}"
        )


def _is_plain(structure: trees.TreeDef) -> bool:
    is_builtin = structure.is_leaf() or structure.type in (tuple, list, dict, type(None))
    return is_builtin and all(map(_is_plain, structure.children()))


@dataclasses.dataclass
class Traced:
    """A module that is ready to be compiled. The last arguments of its entry are `captures`."""

    module: Module
    argument_types: Sequence[ArrayType]
    result_types: Sequence[ArrayType]
    captures: Sequence[Any]
    structure: trees.TreeDef
    profiles: bool
    _programs: dict[Options, tuple[_native.NativeFunction, _native.Compiled]] = dataclasses.field(
        default_factory=dict
    )

    def program(self, settings: Options) -> _native.NativeFunction:
        if settings not in self._programs:
            compiled = compile_module(self.module, settings, self.profiles)
            program = make_program(self.module, compiled, self.argument_types, self.result_types)
            self._programs.setdefault(settings, (program, compiled))
        return self._programs[settings][0]

    def layout(self) -> Any:
        """The result as a tree of positions, or a function that builds it from a list."""
        if _is_plain(self.structure):
            return trees.unflatten(self.structure, range(self.structure.num_leaves))
        return functools.partial(trees.unflatten, self.structure)

    def profile(self) -> list[KernelProfile]:
        return [
            KernelProfile(*row) for _, code in [*self._programs.values()] for row in code.profile()
        ]


class LeafNumber(int):
    """The position of a leaf among those that compiled code takes."""


def _name_leaves(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> list[str]:
    """Each leaf's parameter, and its keys within that: `params_bias` for `params["bias"]`."""
    try:
        named = inspect.signature(function).bind(*args, **kwargs).arguments
    except (TypeError, ValueError):
        return []
    labels = {}
    for name, value in named.items():
        leaves, structure = trees.flatten(value)
        for leaf, path in zip(leaves, structure.accessors(), strict=True):
            if isinstance(leaf, LeafNumber):
                keys = (getattr(entry, "field", entry.entry) for entry in path)
                labels[leaf] = "_".join([name, *map(str, keys)])
    return [labels.get(LeafNumber(i), "") for i in range(max(labels, default=-1) + 1)]


class Lowered:
    """What `jit(f).lower(*args)` returns."""

    #: What `as_text` can show, in the order of compilation.
    stages = (
        "traced",
        "differentiated",
        "simplified",
        "kernels",
        "vectorized",
        "llvm_dialect",
        "llvm_ir",
        "assembly",
    )

    def __init__(
        self,
        traced: Traced,
        settings: Options,
        function: Callable[..., Any],
        numbered: tuple[Sequence[Any], dict[str, Any]],
    ) -> None:
        """`numbered` are the call's arguments, with a `LeafNumber` for each leaf that is passed."""
        self._traced, self._settings, self._function = traced, settings, function
        self._numbered = numbered
        self._source = source_of(traced.module, settings)

    def as_text(self, stage: str = "traced") -> str:
        """The program at one of `stages`, with lines of Python as its locations."""
        if stage not in self.stages:
            raise ValueError(f"unknown stage {stage!r}; the stages are {', '.join(self.stages)}")
        if stage in ("traced", "differentiated"):
            return self._source.print_ir(stage == "differentiated")
        return self._source.print_stage(getattr(_native.Stage, stage))

    def as_graphviz(self) -> str:
        """The fused kernels and the arrays between them, in the DOT language."""
        return self._source.print_stage(_native.Stage.graphviz)

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        name: str | None = None,
        cpu: str = "",
        triple: str = "",
    ) -> None:
        """Writes an object file (`.o`) or a shared library (`.so`), and a C header beside it.

        The C function is `ad_<name>`, by default after the file. It takes the leaves of the
        arguments, under Python's names, and of the result. It holds the arrays that were closed
        over. `cpu` and `triple` are LLVM's names for the target, by default this machine.
        """
        name = Path(path).stem if name is None else name
        if not (name.isascii() and name.isidentifier()):
            raise ValueError(f"{name!r} cannot be the name of a C function; pass another as `name`")
        traced, module, b = self._traced, self._traced.module, Builder()
        count = len(traced.argument_types) - len(traced.captures)
        operands = [*map(b.add_argument, traced.argument_types[:count])]
        operands += map(b.constant, traced.captures, traced.argument_types[count:])
        type = signature(traced.argument_types, traced.result_types)
        wrapper = b.finish(
            name,
            b.multi_op(
                f"func.call @{module.entry}({names(operands)}) : {type}", traced.result_types
            ),
        )
        labels = _name_leaves(self._function, *self._numbered)
        text = wrapper.definition(True, labels).replace(f"@{wrapper.name}", f"@{name}", 1)
        inner = module.text.encode() if isinstance(module.text, str) else module.text
        source = source_of(
            Module(name, text, [inner, *module.libraries], []), self._settings._replace(cpu=cpu)
        )
        source.save(os.fsencode(path), triple)

    def compile(self) -> Callable[..., Any]:
        """Compiles now, and returns the `jit` function, whose next such call finds the code."""
        self._traced.program(self._settings)
        return self._function
