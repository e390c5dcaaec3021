"""Convolution and pooling."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mlir_ad._core.array import Array, ArrayLike, to_operand, type_of
from mlir_ad._ir.sizes import Shape, Size, count_steps, is_empty, larger
from mlir_ad._lax.slicing import pad
from mlir_ad._numpy import elementwise as ops
from mlir_ad._numpy.contraction import product_operands, sum_products
from mlir_ad._numpy.indexing import get_item
from mlir_ad._primitives import layout, reduction
from mlir_ad._primitives.elementwise import ShapeError
from mlir_ad._primitives.integers import adopt

Padding = str | Sequence[Sequence[int]]


class ConvDimensionNumbers(NamedTuple):
    """For each array, its batch or output axis, its feature axis, and then its spatial axes."""

    lhs_spec: Sequence[int]
    rhs_spec: Sequence[int]
    out_spec: Sequence[int]


def conv_dimension_numbers(
    lhs_shape: Shape, rhs_shape: Shape, dimension_numbers: Any
) -> ConvDimensionNumbers:
    """Reads layouts such as `("NHWC", "HWIO", "NHWC")`. None means `("NCHW", "OIHW", "NCHW")`."""
    rank = len(lhs_shape)
    if len(rhs_shape) != rank or rank < 2:
        raise ShapeError(
            f"a convolution needs two equal ranks, but got {lhs_shape} and {rhs_shape}"
        )
    specs: Any = [range(rank)] * 3 if dimension_numbers is None else dimension_numbers
    if all(isinstance(spec, str) for spec in specs):
        spatial = "".join(letter for letter in specs[1] if letter not in "OI")
        specs = [
            [*map(spec.find, start + spatial)] if len(spec) == rank else []
            for spec, start in zip(specs, ("NC", "OI", "NC"), strict=True)
        ]
    if any(sorted(spec) != list(range(rank)) for spec in specs):
        raise ValueError(
            f"dimension_numbers={dimension_numbers} does not fit arrays of rank {rank}"
        )
    return ConvDimensionNumbers(*map(tuple, specs))


def _positive(name: str, given: Sequence[int] | None, count: int) -> list[int]:
    values = [1] * count if given is None else [*map(operator.index, given)]
    if len(values) != count or min(values, default=1) < 1:
        raise ValueError(f"{name} must be {count} positive integers, but got {given}")
    return values


def _dilated(size: Size, dilation: int) -> Size:
    return size if dilation == 1 else larger((size - 1) * dilation + 1, 0)


def _widths(
    padding: Padding, sizes: Shape, extents: Sequence[int], strides: Sequence[int]
) -> list[Any]:
    if not isinstance(padding, str):
        if len(padding) != len(sizes):
            raise ValueError(f"padding must be {len(sizes)} pairs (low, high), but got {padding}")
        return list(padding)
    if padding.upper() == "VALID":
        return [(0, 0)] * len(sizes)
    if padding.upper() not in ("SAME", "SAME_LOWER"):
        raise ValueError(
            f"padding must be 'SAME', 'SAME_LOWER', 'VALID' or pairs, but got {padding!r}"
        )
    totals = [
        extent - 1
        if stride == 1
        else larger((count_steps(size, stride) - 1) * stride + extent - size, 0)
        for size, extent, stride in zip(sizes, extents, strides, strict=True)
    ]
    return [(n // 2, n - n // 2)[:: 1 if padding.upper() == "SAME" else -1] for n in totals]


def _split_axis(x: Any, axis: int, groups: int, what: str) -> Any:
    if x.shape[axis] % groups:
        raise ShapeError(
            f"{groups} groups do not divide the {x.shape[axis]} {what} of a convolution"
        )
    return layout.reshape(
        x, (*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :])
    )


def conv_general_dilated(
    lhs: ArrayLike,
    rhs: ArrayLike,
    window_strides: Sequence[int],
    padding: Padding,
    lhs_dilation: Sequence[int] | None = None,
    rhs_dilation: Sequence[int] | None = None,
    dimension_numbers: Any = None,
    feature_group_count: int = 1,
    batch_group_count: int = 1,
    precision: Any = None,
    preferred_element_type: Any = None,
) -> Array:
    """Slides the kernel `rhs` over `lhs`, without flipping it, in any number of dimensions."""
    x, kernel = product_operands([lhs, rhs], preferred_element_type)
    specs = conv_dimension_numbers(x.shape, kernel.shape, dimension_numbers)
    (batch, feature, *spatial), (kernel_out, kernel_in, *window), out_spec = specs
    count = len(spatial)
    strides = _positive("window_strides", window_strides, count)
    spacings = _positive("lhs_dilation", lhs_dilation, count)
    dilations = _positive("rhs_dilation", rhs_dilation, count)
    groups = feature_group_count * batch_group_count
    if min(feature_group_count, batch_group_count) != 1:
        raise ValueError("the group counts must be positive, and at most one of them above 1")
    if x.shape[feature] != kernel.shape[kernel_in] * feature_group_count:
        raise ShapeError(
            f"a kernel of shape {kernel.shape} takes "
            f"{kernel.shape[kernel_in] * feature_group_count} "
            f"features, but the input of shape {x.shape} has {x.shape[feature]}"
        )
    if isinstance(padding, str) and max(spacings, default=1) > 1:
        raise ValueError("with lhs_dilation, give the padding as pairs (low, high)")

    extents = [_dilated(kernel.shape[axis], d) for axis, d in zip(window, dilations, strict=True)]
    widths = _widths(padding, tuple(x.shape[axis] for axis in spatial), extents, strides)
    config = {a: (*w, s - 1) for a, w, s in zip(spatial, widths, spacings, strict=True)}
    x = pad(x, 0, [config.get(axis, (0, 0, 0)) for axis in range(x.ndim)])
    sizes = [x.shape[batch] // batch_group_count, kernel.shape[kernel_out]]
    sizes += [
        count_steps(x.shape[a] - e + 1, s)
        for a, e, s in zip(spatial, extents, strides, strict=True)
    ]
    shape = tuple(sizes[out_spec.index(axis)] for axis in range(x.ndim))
    if is_empty(shape) or is_empty(kernel.shape):
        return layout.zeros(type_of(x).with_shape(shape))

    # The loops are the result's axes, with one for the group before its features, then the
    # window's axes, then the input's features.
    group_axis, is_grouped = out_spec[1], groups > 1
    loops = [axis + (is_grouped and axis >= group_axis) for axis in out_spec]
    offsets = range(x.ndim + is_grouped, x.ndim + is_grouped + count)
    sliding = map(reduction.window_access, loops[2:], strides, offsets, dilations)
    accesses: list[list[Any]] = [
        [access[spec.index(axis)] for axis in range(x.ndim)]
        for spec, access in zip(
            specs,
            ([loops[0], offsets.stop, *sliding], [loops[1], offsets.stop, *offsets]),
            strict=False,
        )
    ]
    loop_shape = list(shape)
    if is_grouped:
        grouped = feature if feature_group_count > 1 else batch
        x = _split_axis(x, grouped, groups, "inputs")
        kernel = _split_axis(kernel, kernel_out, groups, "output features")
        accesses[0].insert(grouped, group_axis)
        accesses[1].insert(kernel_out, group_axis)
        loop_shape[group_axis : group_axis + 1] = groups, sizes[1] // groups
    all_accesses = [*map(tuple, accesses), tuple(range(len(loop_shape)))]
    return layout.reshape(
        sum_products("convolution", [x, kernel], all_accesses, tuple(loop_shape)), shape
    )


def conv(
    lhs: ArrayLike,
    rhs: ArrayLike,
    window_strides: Sequence[int],
    padding: Padding,
    precision: Any = None,
    preferred_element_type: Any = None,
) -> Array:
    """`conv_general_dilated` in the default layout."""
    return conv_general_dilated(
        lhs, rhs, window_strides, padding, preferred_element_type=preferred_element_type
    )


_COMBINERS = {ops.add: "sum", ops.multiply: "prod", ops.maximum: "max", ops.minimum: "min"}


def reduce_window(
    operand: ArrayLike,
    init_value: ArrayLike,
    computation: Callable[[Any, Any], Any],
    window_dimensions: Sequence[int],
    window_strides: Sequence[int] | None = None,
    padding: Padding = "VALID",
    base_dilation: Sequence[int] | None = None,
    window_dilation: Sequence[int] | None = None,
) -> Array:
    """Reduces each window, as in pooling. Padding holds `init_value`.

    `lax.add`, `mul`, `max` and `min` become one kernel. Any other function must work elementwise,
    and is applied once for each position in the window.
    """
    x = to_operand(operand)
    start = adopt(to_operand(init_value), x.dtype)
    if start.ndim:
        raise ShapeError(f"init_value must be a scalar, but is {type_of(start)}")
    window = _positive("window_dimensions", window_dimensions, x.ndim)
    strides = _positive("window_strides", window_strides, x.ndim)
    spacings = _positive("base_dilation", base_dilation, x.ndim)
    dilations = _positive("window_dilation", window_dilation, x.ndim)
    extents = [*map(_dilated, window, dilations)]
    widths = _widths(padding, x.shape, extents, strides)
    x = pad(
        x, start, [(*pair, spacing - 1) for pair, spacing in zip(widths, spacings, strict=True)]
    )
    shape = tuple(
        count_steps(n - e + 1, s) for n, e, s in zip(x.shape, extents, strides, strict=True)
    )
    result = layout.full(shape, start)
    if is_empty(shape):
        return result
    if computation in _COMBINERS:
        windows = [*zip(window, strides, dilations, strict=True)]
        return reduction.reduce_window(_COMBINERS[computation], x, result, windows)
    for corner in itertools.product(
        *(range(0, e, d) for e, d in zip(extents, dilations, strict=True))
    ):
        key = (slice(c, c + n * s, s) for c, n, s in zip(corner, shape, strides, strict=True))
        result = computation(result, get_item(x, tuple(key)))
    return result
