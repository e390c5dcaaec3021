"""Kernels in the manner of PolyBench, and their translation to `affine` loops on memrefs.

Each kernel is plain Python, which gives the values to compare with. An annotation is the shape of
an array of f64, in terms of the size `n`.
"""

# ruff: noqa: F821 (the annotations are shapes)
import ast
import inspect
from collections.abc import Callable
from math import sqrt

import numpy as np


def gemm(n, a: "n, n", b: "n, n", c: "n, n"):
    for i in range(n):
        for j in range(n):
            c[i, j] *= 1.2
        for k in range(n):
            for j in range(n):
                c[i, j] += 1.5 * a[i, k] * b[k, j]


def two_mm(n, a: "n, n", b: "n, n", c: "n, n", t: "n, n", d: "n, n"):
    for i in range(n):
        for j in range(n):
            t[i, j] = 0.0
            for k in range(n):
                t[i, j] += a[i, k] * b[k, j]
    for i in range(n):
        for j in range(n):
            d[i, j] *= 1.2
            for k in range(n):
                d[i, j] += t[i, k] * c[k, j]


def atax(n, a: "n, n", x: "n", t: "n", y: "n"):
    for i in range(n):
        y[i] = 0.0
    for i in range(n):
        t[i] = 0.0
        for j in range(n):
            t[i] += a[i, j] * x[j]
        for j in range(n):
            y[j] += a[i, j] * t[i]


def gesummv(n, a: "n, n", b: "n, n", x: "n", t: "n", y: "n"):
    for i in range(n):
        t[i] = 0.0
        y[i] = 0.0
        for j in range(n):
            t[i] += a[i, j] * x[j]
            y[i] += b[i, j] * x[j]
        y[i] = 1.5 * t[i] + 1.2 * y[i]


def syrk(n, a: "n, n", c: "n, n"):
    for i in range(n):
        for j in range(i + 1):
            c[i, j] *= 1.2
        for k in range(n):
            for j in range(i + 1):
                c[i, j] += 1.5 * a[i, k] * a[j, k]


def jacobi_2d(n, a: "n, n", b: "n, n"):
    for _t in range(10):
        for i in range(1, n - 1):
            for j in range(1, n - 1):
                b[i, j] = 0.2 * (a[i, j] + a[i, j - 1] + a[i, j + 1] + a[i + 1, j] + a[i - 1, j])
        for i in range(1, n - 1):
            for j in range(1, n - 1):
                a[i, j] = 0.2 * (b[i, j] + b[i, j - 1] + b[i, j + 1] + b[i + 1, j] + b[i - 1, j])


def fdtd_2d(n, ex: "n, n", ey: "n, n", hz: "n, n", source: "10"):
    for t in range(10):
        for j in range(n):
            ey[0, j] = source[t]
        for i in range(1, n):
            for j in range(n):
                ey[i, j] -= 0.5 * (hz[i, j] - hz[i - 1, j])
        for i in range(n):
            for j in range(1, n):
                ex[i, j] -= 0.5 * (hz[i, j] - hz[i, j - 1])
        for i in range(n - 1):
            for j in range(n - 1):
                hz[i, j] -= 0.7 * (ex[i, j + 1] - ex[i, j] + ey[i + 1, j] - ey[i, j])


def seidel_2d(n, a: "n, n"):
    for _t in range(4):
        for i in range(1, n - 1):
            for j in range(1, n - 1):
                a[i, j] = (a[i - 1, j] + a[i, j - 1] + a[i, j] + a[i, j + 1] + a[i + 1, j]) / 5.0


def trisolv(n, a: "n, n", x: "n", b: "n"):
    for i in range(n):
        x[i] = b[i]
        for j in range(i):
            x[i] -= a[i, j] * x[j]
        x[i] /= a[i, i]


def cholesky(n, a: "n, n"):
    for i in range(n):
        for j in range(i):
            for k in range(j):
                a[i, j] -= a[i, k] * a[j, k]
            a[i, j] /= a[j, j]
        for k in range(i):
            a[i, i] -= a[i, k] * a[i, k]
        a[i, i] = sqrt(a[i, i])


def lu(n, a: "n, n"):
    for i in range(n):
        for j in range(i):
            for k in range(j):
                a[i, j] -= a[i, k] * a[k, j]
            a[i, j] /= a[j, j]
        for j in range(i, n):
            for k in range(i):
                a[i, j] -= a[i, k] * a[k, j]


KERNELS = {
    f.__name__: f
    for f in (
        gemm, two_mm, atax, gesummv, syrk, jacobi_2d, fdtd_2d, seidel_2d, trisolv, cholesky, lu,
    )
}  # fmt: skip

OPERATORS = {ast.Add: "addf", ast.Sub: "subf", ast.Mult: "mulf", ast.Div: "divf"}


class Translation:
    """The function `@f` of a kernel's source. If `is_dynamic`, it takes `n` as a last argument."""

    def __init__(self, source: str, n: int, is_dynamic: bool = False) -> None:
        (kernel,) = ast.parse(source).body
        self.lines: list[str] = []
        self.shapes, self.types = {}, {}
        for argument in kernel.args.args[1:]:
            sizes = argument.annotation.value.split(", ")
            self.shapes[argument.arg] = [eval(size, {"n": n}) for size in sizes]
            spelled = ["?" if is_dynamic else str(size) for size in self.shapes[argument.arg]]
            self.types[argument.arg] = f"memref<{'x'.join(spelled)}xf64>"
        arguments = [f"%{name}: {type_}" for name, type_ in self.types.items()]
        if is_dynamic:
            arguments.append("%n: index")
        else:
            self.lines.append(f"%n = arith.constant {n} : index")
        self.statements(kernel.body, ["n"])
        self.text = "\n".join(
            [f"func.func @f({', '.join(arguments)}) {{", *self.lines, "return", "}"]
        )
        stores = (node for node in ast.walk(kernel) if isinstance(node, ast.Subscript))
        stored = {node.value.id for node in stores if isinstance(node.ctx, ast.Store)}
        self.written = [position for position, name in enumerate(self.types) if name in stored]

    def emit(self, op: str) -> str:
        self.lines.append(f"%v{len(self.lines)} = {op}")
        return f"%v{len(self.lines) - 1}"

    def element(self, node: ast.Subscript) -> str:
        indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        names = {name.id for name in ast.walk(node.slice) if isinstance(name, ast.Name)}
        spelled = ", ".join(map(ast.unparse, indices))
        for name in names:
            spelled = spelled.replace(name, "symbol(%n)" if name == "n" else f"%{name}")
        return f"%{node.value.id}[{spelled}] : {self.types[node.value.id]}"

    def value(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(number):
                return self.emit(f"arith.constant {number:e} : f64")
            case ast.Subscript():
                return self.emit(f"affine.load {self.element(node)}")
            case ast.Call(ast.Name(function), [operand]):
                return self.emit(f"math.{function} {self.value(operand)} : f64")
            case ast.BinOp(lhs, op, rhs):
                operands = f"{self.value(lhs)}, {self.value(rhs)}"
                return self.emit(f"arith.{OPERATORS[type(op)]} {operands} : f64")
        raise ValueError(f"cannot translate {ast.unparse(node)}")

    def statements(self, body: list[ast.stmt], names: list[str]) -> None:
        def bound(node: ast.expr) -> str:
            mapping = f"affine_map<({', '.join(names[1:])})[n] -> ({ast.unparse(node)})>"
            return f"{mapping}({', '.join(f'%{name}' for name in names[1:])})[%n]"

        for node in body:
            if isinstance(node, ast.For):
                limits = (
                    node.iter.args if node.iter.args[1:] else [ast.Constant(0), *node.iter.args]
                )
                step = ast.unparse(limits[2]) if limits[2:] else 1
                head = f"%{node.target.id} = {bound(limits[0])} to {bound(limits[1])} step {step}"
                self.lines.append(f"affine.for {head} {{")
                self.statements(node.body, [*names, node.target.id])
                self.lines.append("}")
                continue
            if isinstance(node, ast.AugAssign):
                target, value = node.target, ast.BinOp(node.target, node.op, node.value)
            else:
                (target,), value = node.targets, node.value
            stored = self.value(value)
            self.lines.append(f"affine.store {stored}, {self.element(target)}")

    def draw(self, random: np.random.Generator) -> list[np.ndarray]:
        """Arguments whose square matrices have a dominant diagonal, as the solvers need."""
        arrays = [random.uniform(-1, 1, shape) for shape in self.shapes.values()]
        return [a / len(a) + 2 * np.eye(*a.shape) if a.ndim == 2 else a for a in arrays]


def translate(kernel: Callable[..., None], n: int, is_dynamic: bool = False) -> Translation:
    return Translation(inspect.getsource(kernel), n, is_dynamic)
