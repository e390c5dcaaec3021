"""`--ad-raise` against the same programs in Python, and their derivatives against differences."""

import math
import os
import random
import runpy
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pytest
from stock_tools import ad_opt, execute

import mlir_ad as ad

AFFINE = runpy.run_path(str(Path(__file__).parents[2] / "bench/affine_kernels.py"))
SEEDS = range(*map(int, os.environ.get("MLIR_AD_SEEDS", "0:12").split(":")))
STEP = 1e-6


def check(
    text: str,
    reference: Callable[..., Sequence[object]],
    args: Sequence[object],
    options: str = "",
    on_stock: bool = False,
) -> None:
    """`reference` may write its arguments, and gives the results of the raised `@f`."""
    draw = np.random.default_rng(1).standard_normal
    floats = [i for i, a in enumerate(args) if np.asarray(a).dtype.kind == "f"]
    direction = {i: draw(np.shape(args[i])) for i in floats}

    def run(step: float) -> list[np.ndarray]:
        moved = [a + step * direction[i] if i in floats else a for i, a in enumerate(args)]
        return [np.asarray(result, float) for result in reference(*moved)]

    expected = run(0)
    seeds = [draw(result.shape) for result in expected]
    flags = [f"--ad-raise={options}", "--ad-derive=func=f mode=vjp"]
    if on_stock:
        derived = ad_opt(text, *flags, "--ad-differentiate")
        (values,) = execute(derived, [("f_vjp", [*args, *seeds])])
    else:
        values = ad.parse(ad_opt(text, *flags)).f_vjp(*args, *seeds)
    for actual, result in zip(values, expected, strict=False):
        np.testing.assert_allclose(actual, result, rtol=1e-9, atol=1e-11)
    slope = sum(
        np.vdot(s, up - down) for s, up, down in zip(seeds, run(STEP), run(-STEP), strict=True)
    )
    cotangents = values[len(expected) :]
    actual = sum(np.vdot(c, direction[i]) for c, i in zip(cotangents, floats, strict=True))
    np.testing.assert_allclose(actual, slope / (2 * STEP), rtol=1e-5, atol=1e-6)


def check_kernel(kernel, translation, n: int, is_dynamic: bool, on_stock: bool = False) -> None:
    def reference(*args):
        kernel(n, *args[: len(translation.types)])
        return [args[position] for position in translation.written]

    args = translation.draw(np.random.default_rng(0)) + [n] * is_dynamic
    check(translation.text, reference, args, on_stock=on_stock)


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize("name", AFFINE["KERNELS"])
def test_kernel(name: str, is_dynamic: bool) -> None:
    kernel = AFFINE["KERNELS"][name]
    translation = AFFINE["translate"](kernel, 5, is_dynamic)
    check_kernel(kernel, translation, 5, is_dynamic, on_stock=not is_dynamic)


def test_loops_that_never_run_need_no_valid_indices() -> None:
    kernel = AFFINE["jacobi_2d"]
    check_kernel(kernel, AFFINE["translate"](kernel, 1, True), 1, is_dynamic=True)


def draw_kernel(draw: random.Random) -> str:
    """Loops whose statements share a few arrays, so that some may be separated and some not."""
    lines = ['def kernel(n, a: "2 * n + 3, 2 * n + 3", b: "2 * n + 3, 2 * n + 3", x: "2 * n + 3"):']

    def element(names: str) -> str:
        def index() -> str:
            i, j = draw.choice(names), draw.choice(names)
            return draw.choice(
                [i, i, i, i, i, f"{i} + 1", f"{i} + {j}", f"2 * {i}", f"n - {i}", "1"]
            )

        array = draw.choice("abx")
        return f"{array}[{index()}]" if array == "x" else f"{array}[{index()}, {index()}]"

    def loop(outer: str) -> None:
        names, indent = outer + "ijk"[len(outer)], "    " * (len(outer) + 1)
        limits = ["n", "n", "n", "1, n", "0, n, 2", *(f"{i}, n" for i in outer), *outer]
        lines.append(f"{indent}for {names[-1]} in range({draw.choice(limits)}):")
        for _ in range(draw.choice([1, 1, 2])):
            if len(names) < 3 and draw.random() < 0.5:
                loop(names)
                continue
            term = draw.choice(["sin({})", "0.3 * sin({} * {})", "0.25 * {}"])
            term = term.format(element(names), element(names))
            lines.append(f"{indent}    {element(names)} {draw.choice(['=', '+=', '-='])} {term}")

    for _ in range(3):
        loop("")
    return "\n".join(lines)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_nests(seed: int) -> None:
    source, scope = draw_kernel(random.Random(seed)), {"sin": math.sin}
    exec(source, scope)
    is_dynamic = seed % 3 == 0
    check_kernel(scope["kernel"], AFFINE["Translation"](source, 4, is_dynamic), 4, is_dynamic)


def test_unstructured_loop_with_variables_and_an_early_exit() -> None:
    text = """
    func.func @f(%x: f64, %limit: f64) -> f64 {
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %ten = arith.constant 10 : i32
      %power = memref.alloca() : memref<f64>
      memref.store %x, %power[] : memref<f64>
      cf.br ^test(%zero : i32)
    ^test(%i: i32):
      %goes_on = arith.cmpi slt, %i, %ten : i32
      cf.cond_br %goes_on, ^step, ^done
    ^step:
      %old = memref.load %power[] : memref<f64>
      %new = arith.mulf %old, %x : f64
      memref.store %new, %power[] : memref<f64>
      %next = arith.addi %i, %one : i32
      %is_large = arith.cmpf ogt, %new, %limit : f64
      cf.cond_br %is_large, ^early, ^test(%next : i32)
    ^early:
      %ratio = arith.divf %new, %limit : f64
      return %ratio : f64
    ^done:
      %y = memref.load %power[] : memref<f64>
      return %y : f64
    }"""

    def reference(x, limit):
        return [next((x**k / limit for k in range(2, 12) if x**k > limit), x**11)]

    for limit in (3.0, 100.0):
        check(text, reference, [1.3, limit])


def test_call_on_overlapping_views() -> None:
    text = """
    !part = memref<3xf64, strided<[1], offset: ?>>
    func.func private @accumulate(%from: !part, %to: !part) {
      affine.for %i = 0 to 3 {
        %a = affine.load %from[%i] : !part
        %b = affine.load %to[%i] : !part
        %c = arith.mulf %a, %b : f64
        affine.store %c, %to[%i] : !part
      }
      return
    }
    func.func @f(%x: memref<4xf64>) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %first = memref.subview %x[%c0] [3] [1] : memref<4xf64> to !part
      %last = memref.subview %x[%c1] [3] [1] : memref<4xf64> to !part
      call @accumulate(%first, %last) : (!part, !part) -> ()
      return
    }"""
    check(text, lambda x: [np.cumprod(x)], [np.array([1.5, 2, -1, 3])])


def test_bufferized_linalg_with_views_and_a_global() -> None:
    text = """
    !turned = memref<2x2xf64, strided<[2, 4], offset: 4>>
    memref.global "private" constant @w : memref<2x2xf64> = dense<[[1.0, 2.0], [3.0, 5.0]]>
    func.func @f(%x: memref<4xf64>, %out: memref<3x4xf64>) -> memref<2x2xf64> {
      %zero = arith.constant 0.0 : f64
      %w = memref.get_global @w : memref<2x2xf64>
      %square = memref.expand_shape %x [[0, 1]] output_shape [2, 2]
          : memref<4xf64> into memref<2x2xf64>
      %y = memref.alloc() : memref<2x2xf64>
      linalg.fill ins(%zero : f64) outs(%y : memref<2x2xf64>)
      linalg.matmul ins(%square, %w : memref<2x2xf64>, memref<2x2xf64>) outs(%y : memref<2x2xf64>)
      linalg.exp ins(%y : memref<2x2xf64>) outs(%y : memref<2x2xf64>)
      %part = memref.subview %out[1, 0] [2, 2] [1, 2]
          : memref<3x4xf64> to memref<2x2xf64, strided<[4, 2], offset: 4>>
      %turned = memref.transpose %part (i, j) -> (j, i)
          : memref<2x2xf64, strided<[4, 2], offset: 4>> to !turned
      memref.copy %y, %turned : memref<2x2xf64> to !turned
      return %y : memref<2x2xf64>
    }"""

    def reference(x, out):
        y = np.exp(x.reshape(2, 2) @ [[1, 2], [3, 5]])
        out[1:, ::2] = y.T
        return [y, out]

    check(text, reference, [np.array([0.1, -0.2, 0.3, 0.05]), np.ones((3, 4))])


def test_structured_op_that_reads_what_it_wrote() -> None:
    text = """
    func.func @f(%x: memref<4xf64>) {
      %first = memref.subview %x[0] [3] [1] : memref<4xf64> to memref<3xf64, strided<[1]>>
      %last = memref.subview %x[1] [3] [1] : memref<4xf64> to memref<3xf64, strided<[1], offset: 1>>
      linalg.square ins(%first : memref<3xf64, strided<[1]>>)
          outs(%last : memref<3xf64, strided<[1], offset: 1>>)
      return
    }"""
    check(text, lambda x: [x[0] ** np.array([1, 2, 4, 8])], [np.array([1.1, 2, 3, 4])])


@pytest.mark.parametrize("options", ["", "linalg=false"])
def test_carries_conditions_and_parallel_loops(options: str) -> None:
    text = """
    func.func @f(%a: memref<3x3xf64>, %x: memref<3xf64>, %y: memref<3xf64>, %bins: memref<3xindex>,
                 %sums: memref<2xf64>) -> f64 {
      %zero = arith.constant 0.0 : f64
      affine.for %i = 0 to 3 {
        %dot = affine.for %j = 0 to 3 iter_args(%sum = %zero) -> f64 {
          %l = affine.load %a[%i, %j] : memref<3x3xf64>
          %r = affine.load %x[%j] : memref<3xf64>
          %term = arith.mulf %l, %r : f64
          %next = arith.addf %sum, %term : f64
          affine.yield %next : f64
        }
        affine.store %dot, %y[%i] : memref<3xf64>
      }
      affine.for %i = 0 to 3 {
        affine.if affine_set<(i) : (i - 1 >= 0)>(%i) {
          %v = affine.load %y[%i] : memref<3xf64>
          %bin = affine.load %bins[%i] : memref<3xindex>
          %old = memref.atomic_rmw addf %v, %sums[%bin] : (f64, memref<2xf64>) -> f64
        }
      }
      %total = affine.parallel (%i) = (0) to (3) reduce ("addf") -> f64 {
        %v = affine.load %y[%i] : memref<3xf64>
        %sine = math.sin %v : f64
        affine.store %sine, %x[%i] : memref<3xf64>
        affine.yield %sine : f64
      }
      return %total : f64
    }"""

    def reference(a, x, y, bins, sums):
        y = a @ x
        np.add.at(sums, bins[1:], y[1:])
        return [np.sin(y).sum(), np.sin(y), y, sums]

    draw = np.random.default_rng(0).standard_normal
    check(text, reference, [draw((3, 3)), draw(3), draw(3), np.array([0, 1, 1]), draw(2)], options)


def test_gradient_of_a_memref_global() -> None:
    text = """
    memref.global "private" @w : memref<2xf64> = dense<[2.0, 3.0]>
    func.func private @weight(%i: index) -> f64 {
      %w = memref.get_global @w : memref<2xf64>
      %y = memref.load %w[%i] : memref<2xf64>
      return %y : f64
    }
    func.func @f(%i: index) -> f64 {
      %w = call @weight(%i) : (index) -> f64
      %y = arith.mulf %w, %w : f64
      return %y : f64
    }"""
    module = ad.parse(ad_opt(text, "--ad-raise", "--ad-derive=func=f mode=grad wrt=@w"))
    np.testing.assert_array_equal(module.f_grad(1), [0, 6])


def test_counter_that_is_used_after_its_loop() -> None:
    text = """
    func.func @f(%x: f64, %n: i64) -> f64 {
      %zero = arith.constant 0 : i64
      %two = arith.constant 2 : i64
      cf.br ^test(%zero, %x : i64, f64)
    ^test(%i: i64, %y: f64):
      %goes_on = arith.cmpi slt, %i, %n : i64
      cf.cond_br %goes_on, ^step, ^done
    ^step:
      %sine = math.sin %y : f64
      %next = arith.addi %i, %two : i64
      cf.br ^test(%next, %sine : i64, f64)
    ^done:
      %count = arith.sitofp %i : i64 to f64
      %scaled = arith.mulf %y, %count : f64
      return %scaled : f64
    }"""
    check(text, lambda x, n: [4 * math.sin(math.sin(x))], [0.7, 3])
