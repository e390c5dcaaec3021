"""Finds the pattern of a Jacobian by probing, and plans how to evaluate it in few sweeps."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mlir_ad import _native

if TYPE_CHECKING:
    from scipy.sparse import csr_array

#: Maps a vector of booleans to those elements of the other side that depend on a true one.
Probe = Callable[[np.ndarray], np.ndarray]

#: Each round of probing splits every block of columns into this many.
_FAN_OUT = 8


def make_pattern(rows: Any, columns: Any, shape: tuple[int, int]) -> csr_array:
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(rows), bool), (rows, columns)), shape)


def _color_columns(pattern: csr_array) -> np.ndarray:
    return _native.color_columns(pattern.indptr, pattern.indices, pattern.shape[1])


def _find_long_rows(pattern: csr_array, sweeps_per_color: int) -> np.ndarray:
    """A mask of the rows that are cheaper to sweep in reverse, one each, than to color around."""
    lengths = np.diff(pattern.indptr)
    limits = np.append(np.sort(lengths)[::-1], 0)
    return lengths > limits[np.argmin(sweeps_per_color * limits + np.arange(len(limits)))]


def detect_pattern(forward: Probe, backward: Probe, shape: tuple[int, int]) -> csr_array:
    """Narrows down from blocks of columns, so a sparse pattern takes O(log n) probes.

    Blocks that share no row are probed together.
    """
    row_count, column_count = shape
    width = 1
    while width < column_count:
        width *= _FAN_OUT
    rows = np.flatnonzero(forward(np.ones(column_count, bool)))
    blocks = np.zeros_like(rows)
    exact = []
    while width > 1:
        coarse = make_pattern(rows, blocks, (row_count, -(-column_count // width)))
        is_long = _find_long_rows(coarse, _FAN_OUT)
        for row in np.flatnonzero(is_long):
            columns = np.flatnonzero(backward(np.arange(row_count) == row))
            exact.append((np.full_like(columns, row), columns))
        rows, blocks = rows[~is_long[rows]], blocks[~is_long[rows]]
        colors = _color_columns(make_pattern(rows, blocks, coarse.shape))
        width //= _FAN_OUT
        fine = np.arange(column_count) // width
        groups, entry_colors = colors[fine // _FAN_OUT] * _FAN_OUT + fine % _FAN_OUT, colors[blocks]
        found = [(rows[:0], blocks[:0])]
        for color in np.unique(entry_colors):
            own_rows, own_blocks = rows[entry_colors == color], blocks[entry_colors == color]
            for part in range(_FAN_OUT):
                is_hit = forward(groups == color * _FAN_OUT + part)[own_rows]
                is_hit &= (own_blocks * _FAN_OUT + part) * width < column_count
                found.append((own_rows[is_hit], own_blocks[is_hit] * _FAN_OUT + part))
        rows, blocks = map(np.concatenate, zip(*found, strict=True))
    rows, columns = map(np.concatenate, zip((rows, blocks), *exact, strict=True))
    return make_pattern(rows, columns, shape)


class Compression(NamedTuple):
    """The columns of one color are seeded together in a JVP, and the rows of one in a VJP."""

    column_colors: np.ndarray
    #: -1 for the rows that the JVPs give.
    row_colors: np.ndarray
    jvp_count: int
    vjp_count: int
    #: For each entry, its place in the flattened JVPs followed by the flattened VJPs.
    sources: np.ndarray


def compress(pattern: csr_array) -> Compression:
    row_count, column_count = pattern.shape
    rows, columns = (x.astype(np.int64) for x in pattern.nonzero())
    is_long = _find_long_rows(pattern, 1)
    is_reverse = is_long[rows]
    column_colors = _color_columns(
        make_pattern(rows[~is_reverse], columns[~is_reverse], pattern.shape)
    )
    row_colors = _color_columns(
        make_pattern(columns[is_reverse], rows[is_reverse], pattern.shape[::-1])
    )
    row_colors = np.where(is_long, row_colors, -1)
    jvp_count = int(column_colors[columns[~is_reverse]].max(initial=-1)) + 1
    sources = np.where(
        is_reverse,
        jvp_count * row_count + row_colors[rows] * column_count + columns,
        column_colors[columns] * row_count + rows,
    )
    return Compression(
        column_colors, row_colors, jvp_count, int(row_colors.max(initial=-1)) + 1, sources
    )
