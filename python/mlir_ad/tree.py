"""Nested containers of arrays: tuples, lists, dicts, named tuples, None, and registered classes."""

from mlir_ad._core.containers import (
    DictKey,
    GetAttrKey,
    SequenceKey,
    all,
    flatten_with_path,
    keystr,
    leaves,
    leaves_with_path,
    map,
    map_with_path,
    reduce,
    register_class,
    register_dataclass,
    register_node,
    register_static,
    structure,
    transpose,
)
from mlir_ad._core.trees import flatten, unflatten

__all__ = [
    "DictKey",
    "GetAttrKey",
    "SequenceKey",
    "all",
    "flatten",
    "flatten_with_path",
    "keystr",
    "leaves",
    "leaves_with_path",
    "map",
    "map_with_path",
    "reduce",
    "register_class",
    "register_dataclass",
    "register_node",
    "register_static",
    "structure",
    "transpose",
    "unflatten",
]
