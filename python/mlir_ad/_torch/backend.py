"""Compiles a graph of Dynamo, for all its sizes or for each, or leaves it to PyTorch."""

import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from mlir_ad import _native
from mlir_ad._ir.errors import DynamicSizeError
from mlir_ad._torch.capture import capture
from mlir_ad._torch.errors import FallbackWarning, UnsupportedError
from mlir_ad._torch.execution import CompiledGraph
from mlir_ad._torch.tensors import to_numpy

#: A size or a number that differs in every call must not cost a compilation each time.
_MOST_VERSIONS = 32


def _lift_attributes(module: Any) -> tuple[Any, tuple[Any, ...]]:
    """The tensors that a graph holds, as that of an optimizer does, become its last inputs."""
    names = (node.target for node in module.graph.find_nodes(op="get_attr"))
    attributes = {name: operator.attrgetter(name)(module) for name in names}
    held = {name: x for name, x in attributes.items() if isinstance(x, torch.Tensor)}
    if not held:
        return module, ()
    graph = torch.fx.Graph()
    copies = {node: graph.node_copy(node) for node in module.graph.find_nodes(op="placeholder")}
    inputs = {name: graph.placeholder(f"held_{i}") for i, name in enumerate(held)}
    for node in module.graph.find_nodes(op="get_attr"):
        if node.target in held:
            copies[node] = inputs[node.target]
    graph.output(graph.graph_copy(module.graph, copies))
    return torch.fx.GraphModule(module, graph), tuple(held.values())


class Graph:
    """What Dynamo calls in place of a graph."""

    def __init__(self, graph: Any, inputs: Sequence[Any]) -> None:
        self._graph, self._held = _lift_attributes(graph)
        self._has_warned = False
        #: Dynamo passes a float that may change as a tensor, of which the graph takes the item.
        self._numbers = {
            i
            for i, node in enumerate(graph.graph.find_nodes(op="placeholder"))
            if node.users
            and all(user.target == "item" for user in node.users)
            and inputs[i].dtype == torch.float64
        }
        self._by_sizes: dict[Any, CompiledGraph | None] = {}
        self._select: Callable[[Sequence[Any]], CompiledGraph | None]
        try:
            compiled = self._compile([*inputs, *self._held], keeps_symbols=True)
            self._select = lambda _: compiled
        except DynamicSizeError:
            self._select = self._specialize

    def _compile(self, inputs: Sequence[Any], keeps_symbols: bool) -> CompiledGraph | None:
        try:
            return CompiledGraph(capture(self._graph, inputs, keeps_symbols))
        except (UnsupportedError, _native.CompileError, DynamicSizeError) as error:
            is_dynamic = self._numbers or any(isinstance(x, torch.SymInt) for x in inputs)
            if keeps_symbols and is_dynamic:
                raise DynamicSizeError(str(error)) from error
            self._warn(str(error))
            return None

    def _specialize(self, args: Sequence[Any]) -> CompiledGraph | None:
        given: list[Any] = [
            to_numpy(x)[()] if i in self._numbers else x for i, x in enumerate(args)
        ]
        key = tuple((x.shape, x.stride()) if torch.is_tensor(x) else repr(x) for x in given)
        if key not in self._by_sizes and None not in self._by_sizes.values():
            if len(self._by_sizes) < _MOST_VERSIONS:
                self._by_sizes[key] = self._compile(given, keeps_symbols=False)
            else:
                self._warn(f"more than {_MOST_VERSIONS} versions of one graph")
        return self._by_sizes.get(key)

    def _warn(self, what: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            message = f"mlir_ad cannot compile {what}, so this graph runs eagerly"
            warnings.warn(message, FallbackWarning, stacklevel=2)

    def __call__(self, *args: Any) -> Any:
        args += self._held
        if forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
            self._warn("a call under forward-mode AD or torch.func")
        elif compiled := self._select(args):
            if not compiled.writes_shared_memory(args):
                return compiled(*args)
            self._warn("a write to an input that shares memory with another")
        return self._graph(*args)
