"""The functions on nested containers that `mlir_ad.tree` gives to users."""

import builtins
import dataclasses
import functools
import inspect
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import optree

from mlir_ad._core.trees import NAMESPACE, IsLeaf, TreeDef, flatten, unflatten

_Class = TypeVar("_Class", bound=type)
_NO_VALUE: Any = ...


def leaves(tree: Any, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves from left to right, with those of a dict in the order of its keys."""
    return flatten(tree, is_leaf)[0]


def structure(tree: Any, is_leaf: IsLeaf = None) -> TreeDef:
    """The tree without its leaves."""
    return flatten(tree, is_leaf)[1]


def map(f: Callable[..., Any], tree: Any, *rest: Any, is_leaf: IsLeaf = None) -> Any:
    """A tree of `f(leaf, *others)`, where the others are at the same place in `rest`."""
    found, treedef = flatten(tree, is_leaf)
    return unflatten(treedef, [*builtins.map(f, found, *builtins.map(treedef.flatten_up_to, rest))])


def reduce(
    function: Callable[[Any, Any], Any],
    tree: Any,
    initializer: Any = _NO_VALUE,
    is_leaf: IsLeaf = None,
) -> Any:
    """`functools.reduce` over the leaves."""
    start = () if initializer is _NO_VALUE else (initializer,)
    return functools.reduce(function, leaves(tree, is_leaf), *start)


def all(tree: Any, *, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf is true."""
    return builtins.all(leaves(tree, is_leaf))


def transpose(
    outer_treedef: TreeDef, inner_treedef: TreeDef | None, pytree_to_transpose: Any
) -> Any:
    """Turns an outer tree of inner trees into an inner tree of outer trees."""
    inner_trees = outer_treedef.flatten_up_to(pytree_to_transpose)
    inner = structure(inner_trees[0]) if inner_treedef is None else inner_treedef
    columns = zip(*builtins.map(inner.flatten_up_to, inner_trees), strict=True)
    return unflatten(inner, [unflatten(outer_treedef, column) for column in columns])


@dataclasses.dataclass(frozen=True)
class SequenceKey:
    """A step of a path, into a list or a tuple."""

    idx: int

    def __str__(self) -> str:
        return f"[{self.idx}]"


@dataclasses.dataclass(frozen=True)
class DictKey:
    """A step of a path, into a dict."""

    key: Hashable

    def __str__(self) -> str:
        return f"[{self.key!r}]"


@dataclasses.dataclass(frozen=True)
class GetAttrKey:
    """A step of a path, into a named tuple or a dataclass."""

    name: str

    def __str__(self) -> str:
        return f".{self.name}"


def _key(entry: optree.PyTreeEntry) -> Any:
    if isinstance(entry, optree.NamedTupleEntry):
        return GetAttrKey(entry.field)
    if isinstance(entry, optree.GetAttrEntry):
        return GetAttrKey(entry.name)
    return (
        DictKey(entry.key) if isinstance(entry, optree.MappingEntry) else SequenceKey(entry.entry)
    )


def keystr(keys: Iterable[Any]) -> str:
    """A path as Python would write it, such as `['layers'][0].bias`."""
    return "".join(builtins.map(str, keys))


def flatten_with_path(tree: Any, is_leaf: IsLeaf = None) -> tuple[list[tuple[Any, Any]], TreeDef]:
    """Like `flatten`, with each leaf as a pair `(path, leaf)`."""
    found, treedef = flatten(tree, is_leaf)
    paths = (tuple(builtins.map(_key, accessor)) for accessor in treedef.accessors())
    return list(zip(paths, found, strict=True)), treedef


def leaves_with_path(tree: Any, is_leaf: IsLeaf = None) -> list[tuple[Any, Any]]:
    """Like `leaves`, with each as a pair `(path, leaf)`."""
    return flatten_with_path(tree, is_leaf)[0]


def map_with_path(f: Callable[..., Any], tree: Any, *rest: Any, is_leaf: IsLeaf = None) -> Any:
    """Like `map`, and passes the path of each leaf first."""
    paths = (path for path, _ in leaves_with_path(tree, is_leaf))
    return map(lambda *values: f(next(paths), *values), tree, *rest, is_leaf=is_leaf)


def register_node(
    nodetype: type,
    flatten_func: Callable[[Any], tuple[Iterable[Any], Any]],
    unflatten_func: Callable[[Any, Any], Any],
) -> None:
    """Makes a class a container.

    `flatten_func(node)` returns `(children, static)`, and `unflatten_func(static, children)` builds
    the node again. `jit` compiles anew when the static part changes.
    """
    optree.register_pytree_node(nodetype, flatten_func, unflatten_func, namespace=NAMESPACE)


def register_class(cls: _Class) -> _Class:
    """Decorates a class with the method `tree_flatten` and the class method `tree_unflatten`."""
    register_node(cls, lambda node: node.tree_flatten(), cls.tree_unflatten)  # type: ignore[attr-defined]
    return cls


def register_static(cls: _Class) -> _Class:
    """Decorates a hashable class whose instances hold no arrays, and are static under `jit`."""
    register_node(cls, lambda node: ((), node), lambda node, _: node)
    return cls


def register_dataclass(
    nodetype: _Class,
    data_fields: Sequence[str] | None = None,
    meta_fields: Sequence[str] | None = None,
) -> _Class:
    """Makes a dataclass a container of its `data_fields`. Its `meta_fields` are static.

    By default, the static fields are those with `metadata={"static": True}`.
    """
    fields = [field for field in dataclasses.fields(nodetype) if field.init]
    if data_fields is None and meta_fields is None:
        meta_fields = [field.name for field in fields if field.metadata.get("static")]
        data_fields = [field.name for field in fields if field.name not in meta_fields]
    data, meta = tuple(data_fields or ()), tuple(meta_fields or ())
    if sorted(data + meta) != sorted(field.name for field in fields):
        raise ValueError(
            f"data_fields and meta_fields must name each field of {nodetype.__name__} once, "
            f"but they are {data} and {meta}"
        )

    def rebuild(static: Any, children: Any) -> Any:
        return nodetype(**dict(zip(data + meta, (*children, *static), strict=True)))

    optree.register_pytree_node(
        nodetype,
        lambda node: (
            [getattr(node, n) for n in data],
            tuple(getattr(node, n) for n in meta),
            data,
        ),
        rebuild,
        path_entry_type=optree.GetAttrEntry,
        namespace=NAMESPACE,
    )
    return nodetype


class Partial:
    """Like `functools.partial`, but a container whose leaves are those of its arguments."""

    def __init__(self, func: Callable[..., Any], /, *args: Any, **keywords: Any) -> None:
        self.func, self.args, self.keywords = func, args, keywords

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self.func(*self.args, *args, **{**self.keywords, **keywords})

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(functools.partial(self.func, *self.args, **self.keywords))

    def __repr__(self) -> str:
        return repr(functools.partial(self.func, *self.args, **self.keywords))


register_node(
    Partial,
    lambda partial: ((partial.args, partial.keywords), partial.func),
    lambda func, parts: Partial(func, *parts[0], **parts[1]),
)
