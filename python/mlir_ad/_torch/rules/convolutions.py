"""Convolutions, with the channels last in memory."""

import operator
from typing import Any

from mlir_ad import lax
from mlir_ad._primitives import layout
from mlir_ad._torch.rules.common import apply
from mlir_ad._torch.storage_order import from_storage, reshape, transpose
from mlir_ad._torch.table import Site, rule


def per_axis(values: list[Any], count: int) -> list[Any]:
    return values * count if len(values) == 1 else values


def _as_ordinary(weight: Any, groups: int) -> Any:
    """The filter with which an ordinary convolution computes a transposed one."""
    inputs, outputs, *window = weight.shape
    grouped = reshape(weight, (groups, inputs // groups, outputs, *window))
    swapped = transpose(grouped, [0, 2, 1, *range(3, grouped.ndim)])
    merged = reshape(swapped, (groups * outputs, inputs // groups, *window))
    return layout.flip(merged, range(2, weight.ndim))


@rule("convolution", linear_in="x bias, weight bias")
def _convolution(
    site: Site,
    x: Any,
    weight: Any,
    bias: Any,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
) -> Any:
    count = x.ndim - 2
    stride, padding, dilation, output_padding = (
        per_axis(values, count) for values in (stride, padding, dilation, output_padding)
    )
    widths, spacing = [(n, n) for n in padding], None
    if transposed:
        weight = _as_ordinary(weight, groups)
        reaches = [d * (n - 1) for d, n in zip(dilation, weight.shape[2:], strict=True)]
        sides = zip(reaches, padding, output_padding, strict=True)
        widths = [(reach - n, reach - n + extra) for reach, n, extra in sides]
        stride, spacing = [1] * count, stride
    order = (0, *range(2, x.ndim), 1)
    spec = (0, x.ndim - 1, *range(1, x.ndim - 1))
    result = lax.conv_general_dilated(
        transpose(x, order),
        transpose(weight, (*range(2, x.ndim), 1, 0)),
        stride,
        widths,
        spacing,
        dilation,
        (spec, (count + 1, count, *range(count)), spec),
        groups,
    )
    return from_storage(result if bias is None else apply(operator.add, result, bias), order)
