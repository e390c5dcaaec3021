"""Nested containers, on top of `optree`."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import optree

from mlir_ad._core.array import as_argument, to_operand

NAMESPACE = "mlir_ad"

TreeDef = optree.PyTreeSpec
IsLeaf = Callable[[Any], bool] | None


def flatten(tree: Any, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeDef]:
    """The leaves of `tree`, and the structure that `unflatten` rebuilds it with."""
    return optree.tree_flatten(tree, is_leaf, namespace=NAMESPACE)


def _with_sorted_keys(node: Any) -> Any:
    kind = type(node)
    if kind is not dict and kind is not defaultdict:
        return node
    ordered = {key: node[key] for key in optree.utils.total_order_sorted(node)}
    return ordered if kind is dict else defaultdict(node.default_factory, ordered)


def unflatten(treedef: TreeDef, leaves: Iterable[Any]) -> Any:
    """A tree of the given structure. Its dicts are in the order of their keys, as in JAX."""
    return treedef.traverse(leaves, _with_sorted_keys)


def flatten_operands(tree: Any) -> tuple[list[Any], TreeDef]:
    leaves, structure = flatten(tree)
    return [*map(to_operand, leaves)], structure


def as_arguments(tree: Any) -> Any:
    """The tree for a function that runs untraced. See `as_argument`."""
    leaves, structure = flatten(tree)
    return unflatten(structure, map(as_argument, leaves))


def flatten_like(structure: TreeDef, tree: Any, what: str, model: str) -> list[Any]:
    """The leaves of a tree that must have `structure`. Any container may stand for one array."""
    try:
        return structure.flatten_up_to(tree)
    except ValueError:
        raise TypeError(
            f"{what} must have the structure of {model}, {describe(structure)}, "
            f"but got {describe(flatten(tree)[1])}"
        ) from None


def spread_prefix(prefix: Any, tree: Any, what: str) -> list[Any]:
    """For each leaf of `tree`, the leaf of `prefix` that lies above it. None counts as a leaf."""
    entries, structure = flatten(prefix, lambda x: x is None)
    subtrees = flatten_like_prefix(structure, tree, what)
    return [e for e, subtree in zip(entries, subtrees, strict=True) for _ in flatten(subtree)[0]]


def flatten_like_prefix(structure: TreeDef, tree: Any, what: str) -> list[Any]:
    try:
        return structure.flatten_up_to(tree)
    except ValueError:
        raise ValueError(
            f"{what} must be a prefix of the tree that it describes, but {describe(structure)} is "
            f"not a prefix of {describe(flatten(tree)[1])}"
        ) from None


def describe(structure: TreeDef) -> str:
    text = repr(structure).removeprefix("PyTreeSpec(").removesuffix(")")
    return text.removesuffix(f", namespace={NAMESPACE!r}")
