"""Finds the tangents that JAX has written out as zeros.

Its rules multiply, select and move such zeros before they add them to other tangents. Our passes
transpose a sum only if each term is linear, or plainly zero.
"""

from collections.abc import Sequence
from typing import Any

from mlir_ad._core.array import Tracer, type_of
from mlir_ad._ir.types import is_inexact
from mlir_ad._jax import releases
from mlir_ad._jax.flow import CALLS, CUSTOM_CALLS
from mlir_ad._jax.table import LINEAR, Site, words
from mlir_ad._primitives import layout

_PRODUCTS = frozenset(["conv_general_dilated", "dot_general", "mul"])
#: These are linear in all their floats together.
_SUMS = words(
    "add add_any broadcast_in_dim complex concatenate conj convert_element_type copy "
    "cumsum dynamic_slice dynamic_update_slice fft imag neg pad real reduce_sum "
    "reduce_window_sum reshape rev scatter-add select_n slice split squeeze stack sub "
    "tile transpose unstack"
)
_LINEAR_OPERAND = {"div": 0, "triangular_solve": 1}
_INLINED = frozenset([*CALLS.split(), *CUSTOM_CALLS, "remat2"])


def _fills_with_zero(gather: Any) -> bool:
    return gather.params["fill_value"] is None or gather.params["fill_value"] == 0


class Zeros:
    """Values that are zero unless they meet an infinity, which JAX's reverse mode ignores too."""

    def __init__(self) -> None:
        self._known: dict[int, Any] = {}

    def __contains__(self, x: Any) -> bool:
        if isinstance(x, Tracer):
            return id(x) in self._known
        return not (x.size and x.item(0)) and not x.any()

    def note(self, equation: Any, operands: Sequence[Any], results: Sequence[Any]) -> None:
        name = equation.primitive.name if releases.is_own(equation.primitive) else ""
        if not results or not is_inexact(results[0].dtype):
            return
        if name in _PRODUCTS:
            is_zero = any(x in self for x in operands)
        elif name in _SUMS or (name == "gather" and _fills_with_zero(equation)):
            floats = [x for x in operands if is_inexact(x.dtype)] or operands
            is_zero = all(x in self for x in floats)
        else:
            is_zero = name in _LINEAR_OPERAND and operands[_LINEAR_OPERAND[name]] in self
        if is_zero:
            self._known.update((id(x), x) for x in results)

    def reveal(self, site: Site, operands: Sequence[Any]) -> Sequence[Any]:
        """The operands, with plain zeros for those that meet a tangent here."""
        if (
            not any(mark & LINEAR for mark in site.marks)
            or site.equation.primitive.name in _INLINED
        ):
            return operands
        revealed = list(operands)
        for i, (x, mark) in enumerate(zip(operands, site.marks, strict=True)):
            if not mark and id(x) in self._known:
                revealed[i] = zero = layout.zeros(type_of(x))
                self._known[id(zero)] = zero
        return revealed
