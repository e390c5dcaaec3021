"""The functions of `mlir_ad.tree`, under the names that `jax.tree_util` gives them."""

from mlir_ad._core.containers import Partial
from mlir_ad._core.trees import TreeDef as PyTreeDef
from mlir_ad.tree import (
    DictKey,
    GetAttrKey,
    SequenceKey,
    all as tree_all,
    flatten as tree_flatten,
    flatten_with_path as tree_flatten_with_path,
    keystr,
    leaves as tree_leaves,
    leaves_with_path as tree_leaves_with_path,
    map as tree_map,
    map_with_path as tree_map_with_path,
    reduce as tree_reduce,
    register_class as register_pytree_node_class,
    register_dataclass,
    register_node as register_pytree_node,
    register_static,
    structure as tree_structure,
    transpose as tree_transpose,
    unflatten as tree_unflatten,
)

__all__ = [
    "DictKey",
    "GetAttrKey",
    "Partial",
    "PyTreeDef",
    "SequenceKey",
    "keystr",
    "register_dataclass",
    "register_pytree_node",
    "register_pytree_node_class",
    "register_static",
    "tree_all",
    "tree_flatten",
    "tree_flatten_with_path",
    "tree_leaves",
    "tree_leaves_with_path",
    "tree_map",
    "tree_map_with_path",
    "tree_reduce",
    "tree_structure",
    "tree_transpose",
    "tree_unflatten",
]
