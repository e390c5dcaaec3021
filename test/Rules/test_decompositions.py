"""Stock MLIR cannot run these ops, so the primal that we give them is checked against NumPy."""

from pathlib import Path

import numpy as np
from stock_tools import ad_opt, evaluate, execute

CASES = Path(__file__).with_name("cases")


def run(file: str, name: str, *args: object) -> np.ndarray:
    return execute(ad_opt((CASES / file).read_text(), "--ad-differentiate"), [(name, args)])[0][0]


def count(*shape: int) -> np.ndarray:
    return np.arange(1.0, np.prod(shape) + 1).reshape(shape)


def test_gather() -> None:
    table = count(2, 3, 4)
    actual = run("tensor.mlir", "gather_rank_reducing", table, [[1, 3], [0, 0]])
    np.testing.assert_array_equal(actual, table[[1, 0], :, [3, 0]])


def test_scatter() -> None:
    columns, table = -count(2, 3), count(3, 4)
    put = table.copy()
    put[:, [3, 1]] = columns.T
    actual = run("tensor.mlir", "scatter_columns", columns, table, [[3], [1]])
    np.testing.assert_array_equal(actual, put * table)


def test_pack() -> None:
    padded = np.pad(count(5, 4), [(0, 1), (0, 0)], constant_values=0.5)
    expected = np.sin(padded.reshape(2, 3, 2, 2).transpose(2, 0, 3, 1))
    np.testing.assert_allclose(run("tensor.mlir", "pack_with_padding", count(5, 4), 0.5), expected)


def test_unpack() -> None:
    expected = np.sin(count(3, 2, 2).transpose(0, 2, 1).reshape(6, 2)[:5])
    np.testing.assert_allclose(run("tensor.mlir", "unpack_dynamic", count(3, 2, 2), 2, 5), expected)


def test_clamp() -> None:
    x = np.array([0.1, 0.5, 0.9])
    actual = run("real.mlir", "clamp", x, [0.3] * 3, [0.7] * 3)
    np.testing.assert_allclose(actual, np.clip(x, 0.3, 0.7) / x)


def test_strided_slice_that_drops_one_of_two_unit_dimensions() -> None:
    text = """
        func.func @f(%x: tensor<2x4x5xf64>) -> tensor<1x5xf64> {
          %y = tensor.extract_slice %x[1, 2, 0] [1, 1, 5] [2, 2, 1]
              : tensor<2x4x5xf64> to tensor<1x5xf64>
          return %y : tensor<1x5xf64>
        }"""
    x, expected = count(2, 4, 5), np.zeros((2, 4, 5))
    expected[1, 2] = count(5)
    part, gradient = evaluate(text, x, count(1, 5), modes="vjp")
    np.testing.assert_array_equal(part, x[1:, 2])
    np.testing.assert_array_equal(gradient, expected)
