"""Convolutions, with the channels last in memory."""

import operator
from typing import Any

from mlir_ad import lax
from mlir_ad._ir.sizes import is_dynamic, is_static
from mlir_ad._primitives import layout
from mlir_ad._primitives.indexing import Span
from mlir_ad._torch.rules.common import apply, as_array
from mlir_ad._torch.rules.views import read_span
from mlir_ad._torch.storage_order import from_storage, reshape, transpose
from mlir_ad._torch.table import Site, rule

# Pairs of rows save a third of the products, and pay with sums of activations and of weights. On
# Zen 5 the first needs this many channels, and the second this many pixels for each channel.
_FEWEST_CHANNELS, _PIXELS_PER_CHANNEL = 64, 4
_ASSUMED_BATCH = 8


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
    x, weight = transpose(x, order), transpose(weight, (*range(2, x.ndim), 1, 0))
    is_plain = groups == 1 and spacing is None and {*stride, *dilation} == {1}
    if is_plain and _pays_to_pair_rows(x, weight):
        result = _convolve_pairs_of_rows(x, weight, widths)
    else:
        result = _convolve(x, weight, stride, widths, spacing, dilation, groups)
    return from_storage(result if bias is None else apply(operator.add, result, bias), order)


def _convolve(
    x: Any,
    weight: Any,
    stride: Any,
    widths: Any,
    spacing: Any = None,
    dilation: Any = None,
    groups: int = 1,
) -> Any:
    """`x` has its channels last, and `weight` its window, then its inputs, then its outputs."""
    count = x.ndim - 2
    spec = (0, count + 1, *range(1, count + 1))
    specs = spec, (count + 1, count, *range(count)), spec
    return lax.conv_general_dilated(x, weight, stride, widths, spacing, dilation, specs, groups)


def _pays_to_pair_rows(x: Any, weight: Any) -> bool:
    if x.ndim != 4 or not is_static((*x.shape[1:], *weight.shape)) or weight.shape[:2] != (3, 3):
        return False
    batch, rows, columns, _ = x.shape
    pixels = (_ASSUMED_BATCH if is_dynamic(batch) else batch) * rows * columns
    channels = weight.shape[2:]
    return min(channels) >= _FEWEST_CHANNELS and pixels >= _PIXELS_PER_CHANNEL * max(channels)


def _convolve_pairs_of_rows(x: Any, weight: Any, widths: list[Any]) -> Any:
    """Winograd's F(2, 3) down the rows: four products give two rows of the result, and not six.

    Its only factors are 1 and 1/2, so unlike larger tiles it is about as accurate as the plain sum.
    """
    (top, bottom), (left, right) = widths
    rows = x.shape[1] + top + bottom - 2
    pairs = -(-rows // 2)
    x = layout.pad(x, as_array(0, x.dtype), (0, top, left, 0), (0, bottom + rows % 2, right, 0))
    d = [read_span(x, 1, Span(i, pairs, 2)) for i in range(4)]
    g = [read_span(weight, 0, Span(i, 1)) for i in range(3)]
    differences = d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]
    filters = (
        g[0],
        apply(lambda a, b, c: (a + c + b) * 0.5, *g),
        apply(lambda a, b, c: (a + c - b) * 0.5, *g),
        g[2],
    )
    m = [_convolve(a, b, (1, 1), "VALID") for a, b in zip(differences, filters, strict=True)]
    batch, _, columns, channels = m[0].shape
    halves = (
        reshape(y, (batch, pairs, 1, columns, channels))
        for y in (m[0] + m[1] + m[2], m[1] - m[2] - m[3])
    )
    result = reshape(layout.concatenate([*halves], 2), (batch, 2 * pairs, columns, channels))
    return read_span(result, 1, Span(0, rows))
