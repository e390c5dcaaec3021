"""Runs functions with ad-opt and stock LLVM tools alone, so that no test trusts our back end."""

import functools
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

AD_OPT = Path(os.environ.get("AD_OPT", Path(__file__).parents[2] / "build/bin/ad-opt"))

TIMEOUT = 300
# A sanitizer that is preloaded for Python's sake would only slow the stock tools.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}

LOWERING = """
    symbol-dce, convert-elementwise-to-linalg, canonicalize,
    one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops
                       function-boundary-type-conversion=identity-layout-map},
    convert-bufferization-to-memref, convert-linalg-to-loops, scf-forall-to-for,
    func.func(lower-vector-multi-reduction), convert-vector-to-scf, convert-complex-to-standard,
    math-expand-ops{ops=rsqrt}, expand-strided-metadata, lower-affine, arith-expand,
    convert-math-to-funcs, convert-math-to-llvm{approximate-log1p=false}, convert-math-to-libm,
    convert-vector-to-llvm, convert-vector-to-llvm, convert-scf-to-cf, convert-to-llvm,
    reconcile-unrealized-casts, canonicalize{max-iterations=1 region-simplify=disabled}
"""
# MLIR 22 updates some tensors in place that are still needed, and takes some slices for dense.
# Derived code must survive that, and the functions that it is checked against need not.
CAUTIOUS_LOWERING = LOWERING.replace("identity-layout-map", "fully-dynamic-layout-map").replace(
    "one-shot-bufferize", "copy-operands, one-shot-bufferize"
)


class ToolError(Exception):
    pass


@functools.cache
def llvm_prefix() -> Path:
    return Path(run_tool("llvm-config-22", "--prefix").strip())


def run_tool(*command: object, text: str | None = None) -> str:
    try:
        done = subprocess.run(
            list(map(str, command)),
            input=text,
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
            env=ENVIRONMENT,
        )
    except subprocess.TimeoutExpired:
        raise ToolError(f"{command[0]} did not end") from None
    if done.returncode:
        raise ToolError(f"{command[0]} exited with {done.returncode}: {done.stderr[:2000]}")
    return done.stdout


def ad_opt(text: str, *flags: str) -> str:
    return run_tool(AD_OPT, *flags, text=text)


@dataclass(frozen=True)
class Type:
    text: str

    @property
    def container(self) -> str | None:
        return self.text[:6] if self.text.startswith(("tensor<", "vector<")) else None

    @property
    def dims(self) -> list[str]:
        return re.findall(r"(?<=[<x])(\d+|\?)(?=x)", self.text) if self.container else []

    @property
    def element(self) -> str:
        return re.sub(r"^((\d+|\?)x)*", "", self.text[7:-1]) if self.container else self.text

    @property
    def is_complex(self) -> bool:
        return self.element.startswith("complex")

    @property
    def is_float(self) -> bool:
        return not self.element.startswith("i")

    def batched(self, size: int | str, axis: int = 0) -> "Type":
        dims = [*self.dims[:axis], str(size), *self.dims[axis:]]
        return Type(f"tensor<{'x'.join([*dims, self.element])}>")


def join(types: Sequence[Type]) -> str:
    return ", ".join(t.text for t in types)


def signatures(printed: str) -> dict[str, tuple[list[Type], list[Type]]]:
    """The argument and result types of each public function of a module that ad-opt printed."""
    a_type = r"(?:tensor|vector|complex)<\S*>|\b(?:b?f\d+|i\d+|index)\b"
    found = {}
    for name, header in re.findall(r"func\.func @(\w+)(\(.*) \{$", printed, re.M):
        inputs, _, results = header.partition("->")
        found[name] = tuple([Type(t) for t in re.findall(a_type, p)] for p in (inputs, results))
    return found


def literal(value: np.generic, type_: Type) -> str:
    if type_.is_complex:
        return f"({value.real:.17e}, {value.imag:.17e})"
    if not type_.is_float:
        return str(int(value))
    if np.isfinite(value):
        return f"{value:.17e}"
    bits = np.array(value, f"float{type_.element[1:]}")
    return f"0x{int(bits.view(f'u{bits.itemsize}')):X}"


class Main:
    """A function that makes calls on constants, and prints every size and element as 64 bits."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.printers: dict[Type, str] = {}

    def emit(self, op: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {op}")
        return f"%v{len(self.lines) - 1}"

    def constant(self, value: object, type_: Type) -> str:
        array = np.asarray(value, complex if type_.is_complex else float if type_.is_float else int)
        if type_.is_complex and not type_.container:
            parts = ", ".join(f"{p:.17e} : {type_.text[8:-1]}" for p in (array.real, array.imag))
            return self.emit(f"complex.constant [{parts}] : {type_.text}")
        if not type_.container:
            return self.emit(f"arith.constant {literal(array[()], type_)} : {type_.text}")

        def nested(a: np.ndarray) -> str:
            return f"[{', '.join(map(nested, a))}]" if a.ndim else literal(a[()], type_)

        static = f"{type_.container}<{'x'.join([*map(str, array.shape), type_.element])}>"
        name = self.emit(f"arith.constant dense<{nested(array) if array.size else ''}> : {static}")
        if static != type_.text:
            name = self.emit(f"tensor.cast {name} : {static} to {type_.text}")
        return name

    def call(self, name: str, args: Sequence[object], ins: list[Type], outs: list[Type]) -> None:
        operands = ", ".join(self.constant(a, t) for a, t in zip(args, ins, strict=True))
        results = [f"%r{len(self.lines)}_{i}" for i in range(len(outs))]
        call = f"func.call @{name}({operands}) : ({join(ins)}) -> ({join(outs)})"
        self.lines.append(f"{', '.join(results)} = {call}")
        for result, type_ in zip(results, outs, strict=True):
            printer = self.printers.setdefault(type_, f"print_{len(self.printers)}")
            self.lines.append(f"func.call @{printer}({result}) : ({type_.text}) -> ()")

    def text(self) -> str:
        printers = (define_printer(name, type_) for type_, name in self.printers.items())
        end = "%success = arith.constant 0 : i32\nreturn %success : i32 }"
        return "\n".join(["func.func @main() -> i32 {", *self.lines, end, *printers])


def print_scalar(name: str, type_: str) -> str:
    if type_.startswith("complex"):
        return "".join(
            f"{name}{part} = complex.{part} {name} : {type_}\n"
            + print_scalar(name + part, type_[8:-1])
            for part in ("re", "im")
        )
    if type_ in ("i64", "index"):
        return f"vector.print {name} : {type_}\n"
    op, wide = (
        ("extui" if type_ == "i1" else "extsi", "i64") if type_[0] == "i" else ("extf", "f64")
    )
    if type_ == "f64":
        op, wide = "bitcast", "i64"
    return f"{name}w = arith.{op} {name} : {type_} to {wide}\n" + print_scalar(name + "w", wide)


def define_printer(name: str, type_: Type) -> str:
    head = f"func.func private @{name}(%x: {type_.text}) {{\n"
    if not type_.container:
        return head + print_scalar("%x", type_.text) + "return }"
    if type_.container == "vector":
        body = "".join(
            f"%n{d} = arith.constant {n} : index\nvector.print %n{d} : index\n"
            for d, n in enumerate(type_.dims)
        )
        for n, at in enumerate(np.ndindex(*map(int, type_.dims))):
            body += f"%e{n} = vector.extract %x{list(at)} : {type_.element} from {type_.text}\n"
            body += print_scalar(f"%e{n}", type_.element)
        return head + body + "return }"
    dims = range(len(type_.dims))
    body = "%zero = arith.constant 0 : index\n%one = arith.constant 1 : index\n"
    for d in dims:
        body += f"%d{d} = arith.constant {d} : index\n%n{d} = tensor.dim %x, %d{d} : {type_.text}\n"
        body += print_scalar(f"%n{d}", "index")
    body += "".join(f"scf.for %i{d} = %zero to %n{d} step %one {{\n" for d in dims)
    body += f"%e = tensor.extract %x[{', '.join(f'%i{d}' for d in dims)}] : {type_.text}\n"
    return head + body + print_scalar("%e", type_.element) + "}" * len(dims) + "return }"


def parse_value(words: Iterator[int], type_: Type) -> np.ndarray:
    shape = [next(words) for _ in type_.dims]
    count = int(np.prod(shape)) * (2 if type_.is_complex else 1)
    bits = np.fromiter(words, np.int64, count)
    return bits.view(complex if type_.is_complex else float if type_.is_float else int).reshape(
        shape
    )


Call = tuple[str, Sequence[object]]


def execute(
    printed: str, calls: Sequence[Call], lowering: str = LOWERING
) -> list[list[np.ndarray]]:
    """The results of each call of a module that holds upstream dialects only."""
    types, main = signatures(printed), Main()
    for name, args in calls:
        main.call(name, args, *types[name])
    body, _, resources = printed.replace("func.func @", "func.func private @").rpartition("\n}")
    if "linalg.softmax" in body:
        script = Path(__file__).with_name("decompose-softmax.mlir")
        preload = f"transform-preload-library{{transform-library-paths={script}}}"
        lowering = f"{preload}, transform-interpreter, {lowering}"
    # A sanitized plugin needs the sanitizer's runtime, which the stock tools run without.
    plugin = Path(__file__).parents[2] / "build/lib/CopyOperands.so"
    tools, libraries = llvm_prefix() / "bin", llvm_prefix() / "lib"
    with tempfile.TemporaryDirectory() as folder:
        bytecode = Path(folder, "lowered.mlirbc")
        run_tool(
            tools / "mlir-opt",
            f"--load-pass-plugin={plugin}",
            "--verify-each=0",
            "--mlir-disable-threading",
            "--emit-bytecode",
            f"-o={bytecode}",
            f"--pass-pipeline=builtin.module({' '.join(lowering.split())})",
            text=f"{body}\n{main.text()}\n}}{resources}",
        )
        lowered = run_tool(tools / "mlir-translate", "--mlir-to-llvmir", bytecode)
    output = run_tool(
        tools / "lli",
        "-O0",
        "-jit-kind=mcjit",
        f"-load={libraries / 'libmlir_c_runner_utils.so'}",
        text=lowered,
    )
    words = map(int, output.split())
    results = [[parse_value(words, t) for t in types[name][1]] for name, _ in calls]
    assert next(words, None) is None, "the program printed more than its results"
    return results


def evaluate(
    text: str, *args: object, modes: str = "", options: str = "", wrt: str = ""
) -> list[np.ndarray]:
    """Calls @f, after deriving each of `modes` from the one before."""
    name, flags = "f", []
    for mode in modes.split():
        flags.append(f"--ad-derive=func={name} mode={mode}" + (wrt and f" wrt={wrt}"))
        name += f"_{mode}"
    return execute(ad_opt(text, *flags, f"--ad-differentiate={options}"), [(name, args)])[0]
