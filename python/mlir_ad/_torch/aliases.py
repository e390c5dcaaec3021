"""Which tensors share memory, so that a write to one reaches the others."""

from __future__ import annotations

import dataclasses
from typing import Any

from mlir_ad._torch.program import Call, Variable


@dataclasses.dataclass(eq=False)
class View:
    """How a tensor shows part of another."""

    parent: Slot
    rule: str
    #: All but the parent.
    arguments: dict[str, Any]
    #: The types of all the op's results, and the position of this one if they are a list.
    results: list[Variable]
    position: int | None
    #: The same, for PyTorch to repeat.
    call: Call


@dataclasses.dataclass(eq=False)
class Slot:
    """The present value of a tensor. That of a view is stale once its root has been written to."""

    value: Variable
    view: View | None = None
    #: For a root, the number of writes to it. For a view, that number when its value was taken.
    version: int = 0
    #: For a root: whether autograd has recorded a write to it.
    has_recorded_write: bool = False
    #: PyTorch copies a conjugate view for most ops, after autograd has seen the op. That copy has
    #: a derivative although it does not require grad.
    is_below_autograd: bool = False

    @property
    def root(self) -> Slot:
        return self.view.parent.root if self.view else self

    @property
    def lineage(self) -> list[Slot]:
        """From the root down to this one."""
        return [*self.view.parent.lineage, self] if self.view else [self]
