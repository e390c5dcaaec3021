"""The ops of `tm_tensor`, `iree_linalg_ext` and `bufferization`, and tensors with an encoding."""

from collections.abc import Callable, Sequence

import numpy as np
import pytest
from stock_tools import ad_opt, execute

import mlir_ad as ad

DRAW = np.random.default_rng(0).standard_normal


def check_values(text: str, args: Sequence[np.ndarray], expected: Sequence[np.ndarray]) -> None:
    """Compares the results with NumPy's, and a derivative with differences."""
    module = ad.parse(ad_opt(text, "--ad-derive=func=f wrt=0"))

    def run(x: np.ndarray) -> list[np.ndarray]:
        results = module.f(x, *args[1:])
        return [np.asarray(r) for r in (results if len(expected) > 1 else [results])]

    for actual, value in zip(run(args[0]), expected, strict=True):
        np.testing.assert_allclose(actual, value)
    seeds = {i: DRAW(np.shape(e)) for i, e in enumerate(expected) if e.dtype.kind == "f"}
    direction = DRAW(args[0].shape)
    up, down = run(args[0] + 1e-6 * direction), run(args[0] - 1e-6 * direction)
    slope = sum(np.vdot(seed, up[i] - down[i]) / 2e-6 for i, seed in seeds.items())
    cotangent = module.f_vjp(*args, *seeds.values())[-1]
    np.testing.assert_allclose(np.vdot(cotangent, direction), slope, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(
    ("op", "ufunc", "length", "inclusive"),
    [
        ("addf", np.add, "5", True),
        ("addf", np.add, "5", False),
        ("addf", np.add, "?", False),
        ("mulf", np.multiply, "5", True),
    ],
)
def test_scan(op: str, ufunc: np.ufunc, length: str, inclusive: bool) -> None:
    text = f"""
    !T = tensor<2x{length}x3xf64>
    !R = tensor<2x3xf64>
    func.func @f(%x: !T, %start: !R) -> (!T, !R) {{
      %y:2 = "tm_tensor.scan"(%x, %x, %start) <{{dimension = 1 : i64,
          inclusive = {str(inclusive).lower()}, operandSegmentSizes = array<i32: 1, 2>}}> ({{
      ^bb0(%a: f64, %b: f64):
        %c = arith.{op} %a, %b : f64
        "tm_tensor.yield"(%c) : (f64) -> ()
      }}) : (!T, !T, !R) -> (!T, !R)
      return %y#0, %y#1 : !T, !R
    }}"""
    x, start = DRAW((2, 5, 3)), DRAW((2, 3))
    terms = x if inclusive else np.concatenate([start[:, None], x[:, :-1]], 1)
    sums = ufunc.accumulate(terms, 1)
    check_values(text, [x, start], [sums, sums[:, -1]])


COMBINERS: dict[str, tuple[str, Callable[..., np.ndarray]]] = {
    "assign": ("iree_linalg_ext.yield %new : f64", lambda new, old: new),
    "add": ("%c = arith.addf %old, %new : f64 iree_linalg_ext.yield %c : f64", np.add),
    "max": ("%c = arith.maximumf %old, %new : f64 iree_linalg_ext.yield %c : f64", np.maximum),
    "subtract": ("%c = arith.subf %new, %old : f64 iree_linalg_ext.yield %c : f64", np.subtract),
}


@pytest.mark.parametrize(("name", "is_masked"), [*((n, False) for n in COMBINERS), ("add", True)])
def test_scatter_of_rows(name: str, is_masked: bool) -> None:
    body, combine = COMBINERS[name]
    operands = "%x, %rows, %mask : !U, !I, !M" if is_masked else "%x, %rows : !U, !I"
    text = f"""
    !U = tensor<2x2x3xf64>
    !I = tensor<2x2xi32>
    !M = tensor<2x2xi1>
    !T = tensor<4x3xf64>
    func.func @f(%x: !U, %rows: !I, %mask: !M, %table: !T) -> !T {{
      %y = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false)
          ins({operands}) outs(%table : !T) {{
      ^bb0(%new: f64, %old: f64):
        {body}
      }} -> !T
      return %y : !T
    }}"""
    x, table, rows = DRAW((2, 2, 3)), DRAW((4, 3)), np.int32([[3, 1], [3, 0]])
    mask, expected = np.array([[True, False], [True, True]]), table.copy()
    for at in np.ndindex(2, 2):
        if mask[at] or not is_masked:
            expected[rows[at]] = combine(x[at], expected[rows[at]])
    check_values(text, [x, rows, mask, table], [expected])


def test_scatter_of_elements_as_torch_mlir_writes_it() -> None:
    text = """
    !T = tensor<2x3xf64>
    func.func @f(%x: tensor<3x1x1xf64>, %at: tensor<3x2xi32>, %table: !T) -> !T {
      %y = tm_tensor.scatter {dimension_map = array<i64: 1, 0>} unique_indices(false)
          ins(%x, %at : tensor<3x1x1xf64>, tensor<3x2xi32>) outs(%table : !T) {
      ^bb0(%new: f64, %old: f64):
        %c = arith.addf %new, %old : f64
        tm_tensor.yield %c : f64
      } -> !T
      return %y : !T
    }"""
    x, at, table = DRAW((3, 1, 1)), np.int32([[2, 1], [0, 1], [2, 1]]), DRAW((2, 3))
    expected = table.copy()
    np.add.at(expected, (at[:, 1], at[:, 0]), x.ravel())
    check_values(text, [x, at, table], [expected])


@pytest.mark.parametrize(
    ("comparison", "key"),
    [
        ("%c = arith.cmpf ole, %a, %b : f64", np.positive),
        ("%c = arith.cmpf olt, %b, %a : f64", np.negative),
        (
            "%p = math.absf %a : f64 %q = math.absf %b : f64 %c = arith.cmpf olt, %p, %q : f64",
            np.abs,
        ),
    ],
)
def test_sort(comparison: str, key: np.ufunc) -> None:
    text = f"""
    !T = tensor<5x2xf64>
    !I = tensor<5x2xi64>
    func.func @f(%x: !T, %labels: !I) -> (!T, !I) {{
      %y:2 = tm_tensor.sort dimension(0) outs(%x, %labels : !T, !I) {{
      ^bb0(%a: f64, %b: f64, %i: i64, %j: i64):
        {comparison}
        tm_tensor.yield %c : i1
      }} -> !T, !I
      return %y#0, %y#1 : !T, !I
    }}"""
    x, labels = DRAW((5, 2)), np.arange(10).reshape(5, 2)
    order = np.argsort(key(x), 0)
    check_values(text, [x, labels], [np.take_along_axis(a, order, 0) for a in (x, labels)])


def test_bufferization_ops() -> None:
    text = """
    !T = tensor<3xf64>
    func.func @f(%x: !T, %old: !T) -> !T {
      %copy = bufferization.alloc_tensor() copy(%x) : !T
      %room = bufferization.alloc_tensor() : !T
      %y = linalg.mul ins(%copy, %old : !T, !T) outs(%room : !T) -> !T
      %sine = math.sin %old : !T
      %kept = bufferization.materialize_in_destination %y in %sine : (!T, !T) -> !T
      return %kept : !T
    }"""
    x, old, seed = DRAW((3, 3))
    derived = ad_opt(text, "--ad-derive=func=f", "--ad-differentiate")
    (values,) = execute(derived, [("f_vjp", [x, old, seed])])
    np.testing.assert_allclose(values, [x * old, seed * old, seed * x])


def test_tensors_with_an_encoding() -> None:
    text = """
    !T = tensor<2x2xf64, "tiled">
    func.func @f(%x: !T, %w: !T) -> tensor<2xf64, "tiled"> {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%h = %x) -> !T {
        %product = linalg.matmul ins(%h, %w : !T, !T) outs(%h : !T) -> !T
        %next = math.sin %product : !T
        scf.yield %next : !T
      }
      %row = tensor.extract_slice %y[1, 0] [1, 2] [1, 1] : !T to tensor<2xf64, "tiled">
      return %row : tensor<2xf64, "tiled">
    }"""
    args, seed = list(DRAW((2, 2, 2))), DRAW(2)

    def without_encoding(program: str) -> ad.Module:
        return ad.parse(program.replace(', "tiled"', ""))

    derived = ad_opt(text, "--ad-derive=func=f", "--ad-differentiate")
    assert derived.partition("@f_vjp")[2].partition("\n")[0].count("tiled") == 6
    _, pull = ad.vjp(without_encoding(text).f, *args)
    np.testing.assert_allclose(without_encoding(derived).f_vjp(*args, seed)[1:], pull(seed))
