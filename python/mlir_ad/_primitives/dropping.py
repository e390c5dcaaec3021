"""Drops some of the updates that a scatter sets, at a cost that does not depend on its table."""

from typing import Any

from mlir_ad._ir.scalar import Scalar
from mlir_ad._primitives import layout, reduction
from mlir_ad._primitives.axes import positions
from mlir_ad._primitives.elementwise import map_elements
from mlir_ad._primitives.indexing import Span, read_slice


def _number_if_kept(is_kept: Scalar, number: Scalar) -> Scalar:
    return is_kept.select(number, 0)


def repeat_last_kept(kept: Any, x: Any, axis: int) -> Any:
    """Along `axis`, puts the last row that is `kept` in the place of each that is not.

    Done to both positions and updates, it lets the dropped ones write what wins there anyway. If
    no row is kept, all become the first, whose update must then be the value that is there.
    """
    numbers = map_elements("where", _number_if_kept, kept, positions(kept.shape))
    last = reduction.reduce("max", numbers, [0])
    row = read_slice(x, [Span(last, 1) if i == axis else Span(0, n) for i, n in enumerate(x.shape)])
    mask = layout.reshape(kept, tuple(n if i == axis else 1 for i, n in enumerate(x.shape)))
    return map_elements("where", Scalar.select, mask, x, row)
