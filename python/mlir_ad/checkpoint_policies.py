"""The names of JAX's policies. `checkpoint` accepts each, and recomputes everything regardless."""

from typing import Any

__all__ = [
    "checkpoint_dots",
    "checkpoint_dots_with_no_batch_dims",
    "dots_saveable",
    "dots_with_no_batch_dims_saveable",
    "everything_saveable",
    "nothing_saveable",
    "save_any_names_but_these",
    "save_anything_except_these_names",
    "save_from_both_policies",
    "save_only_these_names",
]


def nothing_saveable(*args: Any, **kwargs: Any) -> bool:
    """Keeps no intermediate value."""
    return False


def _make_policy(*args: Any) -> Any:
    return nothing_saveable


everything_saveable = dots_saveable = dots_with_no_batch_dims_saveable = nothing_saveable
checkpoint_dots = checkpoint_dots_with_no_batch_dims = nothing_saveable
save_only_these_names = save_any_names_but_these = _make_policy
save_anything_except_these_names = save_from_both_policies = _make_policy
