"""Pooling over the last axes."""

import itertools
import math
import operator
from typing import Any, NamedTuple

import numpy as np

from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.types import INT32, INT64
from mlir_ad._primitives import indexing, layout, reduction
from mlir_ad._primitives.indexing import Span
from mlir_ad._torch.derivatives import detach
from mlir_ad._torch.rules.common import apply, as_array, positions, where
from mlir_ad._torch.rules.convolutions import per_axis
from mlir_ad._torch.rules.creation import pad
from mlir_ad._torch.storage_order import in_storage, pointwise, reduce
from mlir_ad._torch.table import Site, rule


class _Window(NamedTuple):
    """How a window slides along one axis."""

    size: int
    stride: int
    padding: int
    dilation: int
    #: The sizes of the operand and of the result.
    length: Any
    count: Any

    @property
    def padding_after(self) -> Any:
        reach = (self.count - 1) * self.stride + (self.size - 1) * self.dilation + 1
        return reach - self.length - self.padding


def _windows(
    site: Site, x: Any, size: Any, stride: Any, padding: Any, dilation: Any
) -> list[_Window]:
    rank = int(next(filter(str.isdigit, site.step.name)))
    given = (per_axis(values, rank) for values in (size, stride or size, padding, dilation))
    sizes = x.shape[-rank:], site.result.shape[-rank:]
    return [_Window(*values) for values in zip(*given, *sizes, strict=True)]


def _padded(x: Any, value: Any, windows: list[_Window]) -> Any:
    return pad(x, value, [w.padding for w in windows], [w.padding_after for w in windows])


def _reduce_windows(combiner: str, x: Any, windows: list[_Window]) -> Any:
    whole = [_Window(1, 1, 0, 1, n, n) for n in x.shape[: -len(windows)]]

    def slide(stored: Any, order: Any) -> Any:
        own = [[*whole, *windows][axis] for axis in order]
        start = layout.full(tuple(w.count for w in own), reduction.identity(combiner, x.dtype))
        steps = [(w.size, w.stride, w.dilation) for w in own]
        return reduction.reduce_window(combiner, stored, start, steps)

    return in_storage(x, slide)


def _taps(x: Any, windows: list[_Window]) -> list[Any]:
    """For each place in the window, the elements that it meets."""

    def tap(place: tuple[int, ...]) -> Any:
        spans = [Span(0, n) for n in x.shape[: -len(windows)]]
        spans += [
            Span(i * w.dilation, w.count, w.stride) for i, w in zip(place, windows, strict=True)
        ]
        return in_storage(x, lambda a, order: indexing.read_slice(a, [spans[i] for i in order]))

    return [*map(tap, itertools.product(*(range(w.size) for w in windows)))]


@rule("max_pool2d_with_indices max_pool3d_with_indices", linear_in="x")
def _max_pool(
    site: Site, x: Any, kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> list[Any]:
    """The whole gradient goes to the first of the elements that tie."""
    windows = _windows(site, x, kernel_size, stride, padding, dilation)
    taps = _taps(_padded(x, reduction.identity("max", x.dtype), windows), windows)

    def largest(*elements: Scalar) -> Scalar:
        best = elements[0]
        for element in elements[1:]:
            best = best.maximum(element)
        return best

    def winner(best: Scalar, *elements: Scalar) -> Scalar:
        number = best.equals(best).astype(INT32).like(0)
        for i, element in reversed([*enumerate(elements)]):
            number = (element.equals(best) | element.differs(element)).select(i, number)
        return number

    def chosen(number: Scalar, *elements: Scalar) -> Scalar:
        result = elements[0]
        for i, element in enumerate(elements[1:], 1):
            result = number.equals(i).select(element, result)
        return result

    values = pointwise(largest, *taps)
    numbers = site.keep(pointwise(winner, detach(values), *map(detach, taps)))
    if site.translator.is_backward:
        values = pointwise(chosen, numbers, *taps)
    index, rest, size = (
        as_array(0, INT64),
        as_array(numbers, INT64),
        math.prod(w.size for w in windows),
    )
    for axis, w in enumerate(windows, x.ndim - len(windows)):
        size //= w.size

        def step(
            total: Scalar, length: Scalar, i: Scalar, n: Scalar, w: _Window = w, size: int = size
        ) -> Scalar:
            return total * length + (
                i * w.stride + n / size % w.size * w.dilation - w.padding
            ).maximum(0)

        index = apply(step, index, w.length, positions(values, axis), rest)
    return [values, index]


@rule("avg_pool2d avg_pool3d", linear_in="x")
def _average_pool(
    site: Site,
    x: Any,
    kernel_size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Any:
    windows = _windows(site, x, kernel_size, stride, padding, [1])
    totals = _reduce_windows("sum", _padded(x, 0, windows), windows)
    divisor = as_array(divisor_override or 1, INT64)
    for axis, w in enumerate([] if divisor_override else windows, x.ndim - len(windows)):

        def times_count(product: Scalar, i: Scalar, length: Scalar, w: _Window = w) -> Scalar:
            start, margin = i * w.stride - w.padding, w.padding * count_include_pad
            return product * ((start + w.size).minimum(length + margin) - start.maximum(-margin))

        divisor = apply(times_count, divisor, positions(totals, axis), w.length)
    return apply(operator.truediv, totals, divisor)


@rule("_adaptive_avg_pool2d _adaptive_avg_pool3d", linear_in="x")
def _adaptive_average_pool(site: Site, x: Any, output_size: list[int]) -> Any:
    lengths = [*map(operator.index, x.shape[-len(output_size) :])]
    if all(n % count == 0 for n, count in zip(lengths, output_size, strict=True)):
        pairs = zip(lengths, output_size, strict=True)
        windows = [_Window(n // count, n // count, 0, 1, n, count) for n, count in pairs]
        totals = _reduce_windows("sum", x, windows)
        return apply(operator.truediv, totals, math.prod(w.size for w in windows))
    for axis, count in enumerate(output_size, x.ndim - len(output_size)):
        x = _average_uneven_windows(x, axis, count)
    return x


def _average_uneven_windows(x: Any, axis: int, count: int) -> Any:
    edges = np.arange(count + 1) * x.shape[axis]
    starts, ends = edges[:-1] // count, -(-edges[1:] // count)
    places = starts[:, None] + np.arange((ends - starts).max())
    sources = [own + (own > axis) for own in range(x.ndim)]
    shape = (*x.shape[:axis], *places.shape, *x.shape[axis + 1 :])
    taken = indexing.gather(
        x, [places], (*sources[:axis], (axis, axis + 1), *sources[axis + 1 :]), shape
    )
    ones = [1] * (x.ndim - axis - 1)
    inside = where((places < ends[:, None]).reshape(*places.shape, *ones), taken, 0)
    totals = reduce("sum", inside, [axis + 1], keepdim=False)
    return apply(operator.truediv, totals, (ends - starts).reshape(count, *ones))
