"""Pooling over the last axes."""

import functools
import itertools
import math
import operator
from typing import Any, NamedTuple

import numpy as np

from mlir_ad import numpy as xp
from mlir_ad._ir.scalar import Scalar
from mlir_ad._ir.types import INT32, INT64
from mlir_ad._primitives import elementwise, indexing, layout, reduction
from mlir_ad._primitives.indexing import Span
from mlir_ad._torch.derivatives import detach
from mlir_ad._torch.rules.common import apply, as_array, positions, where
from mlir_ad._torch.rules.convolutions import per_axis
from mlir_ad._torch.rules.creation import pad
from mlir_ad._torch.storage_order import in_storage, pointwise, reduce, reshape
from mlir_ad._torch.table import Site, rule

#: A maximum over up to this many places is unrolled, which is faster than a search and a scatter.
_MOST_TAPS = 27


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


def _first_inside(windows: list[_Window]) -> Any:
    """For each window, the number of its first place that is no padding."""
    number = as_array(0, INT32)
    for axis, w in enumerate(windows):
        starts = elementwise.iota((w.count, *[1] * (len(windows) - axis - 1)), 0, INT32)

        def step(number: Scalar, i: Scalar, w: _Window = w) -> Scalar:
            outside = (w.padding - i * w.stride).maximum(0)
            return number * w.size + (outside + (w.dilation - 1)) / w.dilation

        number = pointwise(step, number, starts)
    return number


def _winner_among_taps(*operands: Scalar) -> Scalar:
    """PyTorch's own loop. The last operand is the number to start from."""
    *elements, number = operands
    best = elements[0].like(reduction.identity("max", elements[0].dtype))
    for i, element in enumerate(elements):
        wins = (element > best) | element.differs(element)
        best, number = wins.select(element, best), wins.select(i, number)
    return number


def _chosen_tap(number: Scalar, *elements: Scalar) -> Scalar:
    result = elements[0]
    for i, element in enumerate(elements[1:], 1):
        result = number.equals(i).select(element, result)
    return result


def _winner_in_large_windows(padded: Any, windows: list[_Window], first: Any) -> Any:
    leading, rank = padded.shape[: -len(windows)], len(windows)
    places, sources = [], []
    for axis, w in enumerate(windows, len(leading)):
        start, offset = (elementwise.iota((w.count, w.size), i) for i in (0, 1))
        places.append(start * w.stride + offset * w.dilation)
        sources.append((axis, axis + rank))
    shape = (*leading, *(w.count for w in windows))
    sizes = [w.size for w in windows]
    taken = indexing.gather(padded, places, (*range(len(leading)), *sources), (*shape, *sizes))
    rows = layout.reshape(taken, (*shape, math.prod(sizes)))
    is_lowest = xp.max(rows, -1) == reduction.identity("max", padded.dtype)
    return xp.where(is_lowest, first, xp.argmax(rows, -1))


def _flat_index(numbers: Any, windows: list[_Window]) -> Any:
    """From a place in each window to a position in the flattened axes of the operand."""
    index, numbers = as_array(0, INT64), as_array(numbers, INT64)
    for i, w in enumerate(windows):
        inner = math.prod(later.size for later in windows[i + 1 :])
        starts = positions(numbers, numbers.ndim - len(windows) + i)
        places = apply(lambda n, inner, size: n / inner % size, numbers, inner, w.size)
        index = apply(
            lambda total, length, start, stride, place, dilation, padding: (
                total * length + start * stride + place * dilation - padding
            ),
            *(index, w.length, starts, w.stride, places, w.dilation, w.padding),
        )
    return index


@rule("max_pool2d_with_indices max_pool3d_with_indices", linear_in="x")
def _max_pool(
    site: Site, x: Any, kernel_size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> list[Any]:
    """The whole gradient goes to the first of the elements that tie."""
    windows = _windows(site, x, kernel_size, stride, padding, dilation)
    padded, first = _padded(x, reduction.identity("max", x.dtype), windows), _first_inside(windows)
    if math.prod(w.size for w in windows) > _MOST_TAPS:
        numbers = site.keep(_winner_in_large_windows(detach(padded), windows, first))
        index, leading = _flat_index(numbers, windows), x.shape[: -len(windows)]
        flat = reshape(x, (*leading, math.prod(w.length for w in windows)))
        sources = (*range(len(leading)), tuple(range(x.ndim)))
        return [indexing.gather(flat, [index], sources, index.shape), index]
    numbers = site.keep(pointwise(_winner_among_taps, *_taps(detach(padded), windows), first))
    taps = _taps(padded, windows)
    if site.translator.is_backward:
        values = pointwise(_chosen_tap, numbers, *taps)
    else:
        values = pointwise(lambda *elements: functools.reduce(Scalar.maximum, elements), *taps)
    return [values, _flat_index(numbers, windows)]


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
