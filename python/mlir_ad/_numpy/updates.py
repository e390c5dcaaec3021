"""`x.at[index]`: reads and updates that give a new array."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mlir_ad._core.array import Array, ArrayLike, release, to_operand, type_of
from mlir_ad._core.dtypes import promote
from mlir_ad._ir.sizes import Size, is_dynamic, is_empty
from mlir_ad._ir.types import FLOAT32, INT64, UINT64, ArrayType, DType, is_inexact
from mlir_ad._numpy import elementwise as ops
from mlir_ad._numpy.indexing import Selection
from mlir_ad._numpy.shaping import expand_dims, ravel, reshape
from mlir_ad._primitives import indexing, integers, layout
from mlir_ad._primitives.arguments import promote_inexact, require_kind
from mlir_ad._primitives.axes import broadcast_to, moveaxis
from mlir_ad._primitives.composite import composite
from mlir_ad._primitives.dropping import repeat_last_kept
from mlir_ad._primitives.elementwise import convert
from mlir_ad._transforms.scan import scan

_MODES = (None, "clip", "drop", "fill", "promise_in_bounds")
#: The updates that close over nothing, so that one eager kernel serves every call.
_ARITHMETIC = (ops.multiply, ops.divide, ops.power, ops.minimum, ops.maximum)
#: Those that the compiler has for real numbers.
_SCATTERS = {ops.add: "add", ops.multiply: "multiply", ops.minimum: "min", ops.maximum: "max"}


def check_mode(mode: str | None) -> None:
    if mode not in _MODES:
        raise ValueError(f"mode must be one of {_MODES}, but got {mode!r}")


def is_in_range(index: Any, size: Size) -> Any:
    """Negative indices count from the end."""
    if isinstance(index, np.ndarray) and not is_dynamic(size):
        return np.asarray((np.asarray(index) >= -size) & (np.asarray(index) < size))
    if index.dtype.kind == "u":
        return ops.less(convert(index, np.dtype(np.uint64)), size)
    index = convert(index, INT64)
    return ops.greater_equal(index, -size) & ops.less(index, size)


def fill_outside(values: Any, is_inside: Any, fill_value: ArrayLike) -> Any:
    if fill_value is None and is_inexact(values.dtype):
        # This form is linear in the values, so a custom rule can take from its tangents.
        one, nan = (convert(to_operand(x), values.dtype, weak=True) for x in (1, np.nan))
        return ops.multiply(ops.where(is_inside, values, 0), ops.where(is_inside, one, nan))
    filler = _default_filler(values.dtype) if fill_value is None else to_operand(fill_value)
    return ops.where(is_inside, values, integers.adopt(filler, values.dtype, type_of(values).weak))


def _default_filler(dtype: DType) -> np.ndarray:
    if dtype.kind in "iu":
        return np.array(np.iinfo(dtype).min or np.iinfo(dtype).max, dtype)
    return np.array(True)


def _all(tests: list[Any]) -> Any:
    """None if every test is known to hold."""
    tests = [test for test in tests if not (isinstance(test, np.ndarray) and test.all())]
    return functools.reduce(ops.logical_and, tests) if tests else None


def _update_rows(table: Any, rows: Any, updates: Any, combine: Callable[..., Any]) -> Any:
    """Applies the updates one by one. A row past the end is dropped."""

    def step(table: Any, item: tuple[Any, Any]) -> tuple[Any, None]:
        return _Reference(table, item[0])._update(item[1], combine, None), None

    return scan(step, table, (rows, updates))[0]


def _scatter_rows(how: str, table: Any, rows: Any, updates: Any) -> Any:
    """A row just past the end is dropped."""
    count, rest = table.shape[0], table.shape[1:]
    padded = layout.concatenate([table, layout.zeros(type_of(table).with_shape((1, *rest)))], 0)
    padded = indexing.scatter(how, padded, updates, [rows], ((0,), *range(1, table.ndim)))
    return indexing.read_slice(padded, [indexing.Span(0, size) for size in (count, *rest)])


def _set_rows(table: Any, rows: Any, updates: Any, may_drop: bool) -> Any:
    """A row past the end is dropped."""
    sources = ((0,), *range(1, table.ndim))
    if may_drop:
        kept = ops.less(rows, table.shape[0])
        old = indexing.gather(table, [rows], sources, updates.shape)
        updates = ops.where(expand_dims(kept, range(1, table.ndim)), updates, old)
        rows, updates = (repeat_last_kept(kept, x, 0) for x in (rows, updates))
    return indexing.scatter("set", table, updates, [rows], sources)


def _replace(old: Any, new: Any) -> Any:
    return new


def _as_update(values: Any, array: ArrayType, combine: Any) -> Any:
    """The values in the dtype in which they combine. Only the result is cut to the array's."""
    dtype = array.dtype
    if combine is _replace:
        return integers.adopt(values, dtype, array.weak)
    if dtype.kind not in "iu" or values.dtype.kind == "b":
        is_half = is_inexact(dtype) and dtype.itemsize == 2
        common, _ = promote([ArrayType((), FLOAT32 if is_half else dtype), type_of(values)])
        return convert(values, common, array.weak)
    low, high = integers.limits_of(dtype)
    if combine is ops.power:
        return convert(values, dtype if values.dtype == dtype or dtype == UINT64 else INT64)
    if combine in (ops.maximum, ops.minimum):
        values = integers.clamp(values, *((low, None) if combine is ops.maximum else (None, high)))
    # Sums and products wrap alike, whether their operands do first or not.
    lowest = min(low, -high) if combine in (ops.add, ops.subtract) else low
    return integers.adopt(values, dtype, array.weak, lowest)


class _Reference:
    """The elements at an index. Updates outside the array are dropped, unless `mode="clip"`."""

    def __init__(self, array: Any, key: Any) -> None:
        self._array, self._key = to_operand(array), key
        self._selection = Selection(array.shape, key, checks_numbers=False)

    def _scalars_inside(self) -> Any:
        pairs = zip(self._selection.spans, self._array.shape, strict=True)
        return _all([is_in_range(span.start, n) for span, n in pairs if span.is_computed])

    def _arrays_inside(self) -> Any:
        """It broadcasts against the index arrays."""
        sizes = indexing.shape_of_slice(self._selection.spans)
        return _all([is_in_range(x, sizes[axis]) for axis, x in self._selection.arrays.items()])

    def _against_gathered(self, test: Any) -> Any:
        selection = self._selection
        after = len(selection.gathered_shape) - selection.indexed_axes.stop
        return expand_dims(test, range(-after, 0))

    def get(self, *, mode: str | None = None, fill_value: ArrayLike = None, **hints: bool) -> Array:
        """The elements. Indices are clamped, unless `mode="fill"`."""
        _check_options(mode, hints)
        selection = self._selection
        values = selection.read(self._array)
        if mode in ("fill", "drop"):
            values = reshape(values, selection.gathered_shape)
            if (inside := self._scalars_inside()) is not None:
                values = fill_outside(values, inside, fill_value)
            if (inside := self._arrays_inside()) is not None:
                values = fill_outside(values, self._against_gathered(inside), fill_value)
        return reshape(values, selection.shape)

    def _update(self, values: ArrayLike, combine: Any, mode: str | None, **hints: bool) -> Array:
        _check_options(mode, hints)
        x, selection = self._array, self._selection
        values = _as_update(to_operand(values), type_of(x), combine)
        extra = values.ndim - len(selection.shape)
        if extra > 0 and values.shape[:extra] == (1,) * extra:
            values = reshape(values, values.shape[extra:])
        values = reshape(broadcast_to(values, selection.shape), selection.gathered_shape)
        if is_empty(selection.shape) or is_empty(x.shape):
            return release(x)
        drops = mode not in ("clip", "promise_in_bounds")
        inside = self._scalars_inside() if drops else None
        if combine is _replace and not selection.arrays:
            part = values
        else:
            part = convert(selection.read_part(x), values.dtype, type_of(x).weak)
            part = (
                self._scatter(part, values, combine, drops)
                if selection.arrays
                else combine(part, values)
            )
        part = convert(part, x.dtype, type_of(x).weak)
        if inside is not None:
            part = ops.where(inside, part, selection.read_part(x))
        return selection.write_part(x, release(part) if selection.is_whole else part)

    def _scatter(self, part: Any, values: Any, combine: Any, drops: bool) -> Any:
        selection = self._selection
        inside = self._arrays_inside() if drops else None
        if combine in (ops.add, ops.subtract) and part.dtype.kind != "b":
            values = values if combine is ops.add else ops.negative(values)
            if inside is not None:
                values = ops.where(self._against_gathered(inside), values, 0)
            return indexing.scatter_add(
                part, values, [*selection.arrays.values()], selection.sources
            )

        # The indexed axes become the rows of a table.
        axes, front = tuple(selection.arrays), range(len(selection.arrays))
        rows: Any = 0
        for axis, index in selection.arrays.items():
            rows = rows * part.shape[axis] + indexing.clamp_index(index, part.shape[axis])
        moved = moveaxis(part, axes, front)
        count, rest = math.prod(moved.shape[: len(axes)]), moved.shape[len(axes) :]
        rows = ravel(rows if inside is None else ops.where(inside, rows, count))
        table = reshape(moved, (count, *rest))
        values = moveaxis(values, selection.indexed_axes, range(len(selection.indexed_axes)))
        values = reshape(values, (*rows.shape, *rest))
        if combine is _replace:
            table = _set_rows(table, rows, values, may_drop=inside is not None)
        elif combine in _SCATTERS and table.dtype.kind != "c":
            table = _scatter_rows(_SCATTERS[combine], table, rows, values)
        elif combine in _ARITHMETIC:
            (table,) = composite("scatter", _update_rows, [table, rows, values], combine)
        else:
            table = _update_rows(table, rows, values, combine)
        return moveaxis(reshape(table, moved.shape), front, axes)

    def set(self, values: ArrayLike, **options: Any) -> Array:
        """Replaces the elements. Where an index repeats, the last value wins."""
        return self._apply(values, _replace, **options)

    def add(self, values: ArrayLike, **options: Any) -> Array:
        """Adds to the elements, once for each time that an index occurs."""
        return self._apply(values, ops.add, **options)

    def subtract(self, values: ArrayLike, **options: Any) -> Array:
        """Subtracts from the elements."""
        require_kind("subtract", self._array, "iufc")
        return self._apply(values, ops.subtract, **options)

    def multiply(self, values: ArrayLike, **options: Any) -> Array:
        """Multiplies the elements."""
        return self._apply(values, ops.multiply, **options)

    def divide(self, values: ArrayLike, **options: Any) -> Array:
        """Divides the elements. An array of integers becomes one of floats."""
        if not is_inexact(self._array.dtype):
            floats = promote_inexact(self._array, values)[0]
            return _Reference(floats, self._key).divide(values, **options)
        return self._apply(values, ops.divide, **options)

    def power(self, values: ArrayLike, **options: Any) -> Array:
        """Raises the elements to a power."""
        return self._apply(values, ops.power, **options)

    def min(self, values: ArrayLike, **options: Any) -> Array:
        """Lowers the elements to at most `values`."""
        return self._apply(values, ops.minimum, **options)

    def max(self, values: ArrayLike, **options: Any) -> Array:
        """Raises the elements to at least `values`."""
        return self._apply(values, ops.maximum, **options)

    def apply(self, function: Callable[[Any], Any], **options: Any) -> Array:
        """Replaces the elements by an elementwise function of them, once for each occurrence."""
        return self._apply(np.zeros((), self._array.dtype), lambda x, _: function(x), **options)

    def _apply(
        self, values: ArrayLike, combine: Any, mode: str | None = None, **hints: bool
    ) -> Array:
        values = to_operand(values)
        dtype = self._array.dtype
        is_complex = values.dtype.kind == "c"
        if (is_inexact(values.dtype) and not is_inexact(dtype)) or (
            is_complex and dtype.kind != "c"
        ):
            lost = "imaginary parts" if is_complex else "fractions and derivatives"
            raise TypeError(
                f"cannot store {type_of(values)} in {type_of(self._array)}, which would drop "
                f"{lost}. Convert one of them with `astype`."
            )
        return self._update(values, combine, mode, **hints)


def _check_options(mode: str | None, hints: dict[str, bool]) -> None:
    check_mode(mode)
    if not hints.pop("wrap_negative_indices", True):
        raise NotImplementedError("negative indices always count from the end")
    if unknown := hints.keys() - {"indices_are_sorted", "unique_indices"}:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")


class At:
    """`x.at[index]` has `get`, `set`, and updates such as `add`, `multiply` and `max`."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __getitem__(self, key: Any) -> _Reference:
        return _Reference(self._array, key)
