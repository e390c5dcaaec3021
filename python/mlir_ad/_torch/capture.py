"""Runs a graph of Dynamo under the recorder, and makes a program of what that saw."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import TracingContext
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from mlir_ad._core.locations import Location
from mlir_ad._torch.aliases import Slot
from mlir_ad._torch.custom_functions import record_custom_function
from mlir_ad._torch.errors import UnsupportedError
from mlir_ad._torch.program import (
    Alias,
    Program,
    Stored,
    Update,
    live_steps,
    variables_in,
)
from mlir_ad._torch.recording import Recorder, stored_like, variable_like
from mlir_ad._torch.recurrent_layers import record_recurrent_layers
from mlir_ad._torch.rules.recurrent import CELLS
from mlir_ad._torch.table import words

_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
#: These change what autograd does, or have other effects, without an op for the recorder to see.
_UNSEEN = words(
    "_enter_dual_level _grad_increment_nesting _jvp_increment_nesting "
    "_set_fwd_grad_enabled backward register_hook requires_grad_ retain_grad set_ "
    "_unsafe_set_version_counter _autograd_grad"
)
#: Each of these calls a graph once.
_CALLS = frozenset(["tag_activation_checkpoint", "wrap", "wrap_activation_checkpoint"])


class _Interpreter(torch.fx.Interpreter):
    def __init__(self, graph: Any, recorder: Recorder) -> None:
        super().__init__(graph, garbage_collect_values=False)
        self.extra_traceback = False
        self._recorder = recorder

    def _run_graph(self, graph: Any, *args: Any) -> Any:
        return _Interpreter(graph, self._recorder).run(*args)

    def run_node(self, node: Any) -> Any:
        if node.op not in ("call_function", "call_method", "call_module"):
            return super().run_node(node)
        if frames := _FRAME.findall(node.meta.get("stack_trace") or ""):
            self._recorder.location = Location(frames[-1][0], int(frames[-1][1]))
        name = getattr(node.target, "__name__", str(node.target))
        args, kwargs = self.fetch_args_kwargs_from_env(node)
        if name == "autograd_function_apply":
            return record_custom_function(self._recorder, self._run_graph, *args, **kwargs)
        if name in CELLS and node.target is getattr(torch, name):
            return record_recurrent_layers(self._recorder, name, *args, **kwargs)
        if isinstance(node.target, torch._ops.HigherOrderOperator):
            if name not in _CALLS:
                raise UnsupportedError(f"the operator {name}")
            return self._run_graph(*args)
        if name in _UNSEEN or node.target is torch.autograd.grad:
            raise UnsupportedError(name)
        try:
            return getattr(self, node.op)(node.target, args, kwargs)
        except UnsupportedError:
            raise
        except Exception as error:
            raise UnsupportedError(f"{name} ({str(error).partition(chr(10))[0]})") from error


@contextlib.contextmanager
def _restoring_modes() -> Iterator[None]:
    """A graph may stop halfway through a region that has its own mode."""
    with (
        torch._C._PreserveDispatchKeyGuard(),
        torch.set_grad_enabled(torch.is_grad_enabled()),
        torch.autocast(
            "cpu",
            torch.get_autocast_dtype("cpu"),
            torch.is_autocast_enabled("cpu"),
            cache_enabled=False,
        ),
    ):
        yield


def _fake_input(mode: FakeTensorMode, x: Any, context: Any) -> Any:
    if not isinstance(x, torch.Tensor) or isinstance(x, FakeTensor):
        return x
    if type(x) not in (torch.Tensor, torch.nn.Parameter):
        raise UnsupportedError(f"an input of type {type(x).__name__}")
    symbolic = context and context.tensor_to_context.get(x)
    if not symbolic:
        return mode.from_tensor(x, static_shapes=True)
    source = symbolic.tensor_source
    return mode.from_tensor(x, symbolic_context=symbolic, source=source, trace=False)


def capture(graph: Any, inputs: Sequence[Any], keeps_symbols: bool) -> Program:
    """With `keeps_symbols`, Dynamo is compiling, and sizes are as dynamic as it has them."""
    context = TracingContext.try_get() if keeps_symbols else None
    mode = context.fake_mode if context else FakeTensorMode(shape_env=ShapeEnv())
    fakes = [_fake_input(mode, x, context) for x in inputs]
    recorder = Recorder()
    given = {
        i: stored_like(variable_like(x, x.requires_grad), x)
        for i, x in enumerate(fakes)
        if isinstance(x, torch.Tensor)
    }
    if len({id(fakes[i]) for i in given}) < len(given):
        raise UnsupportedError("a tensor that is passed twice")
    slots = {i: recorder.bind(fakes[i], Slot(stored.variable)) for i, stored in given.items()}
    with _restoring_modes(), mode.shape_env.ignore_fresh_unbacked_symbols():
        autocasts = torch.is_autocast_enabled("cpu")
        with enable_python_dispatcher(), mode, recorder:
            outputs = _Interpreter(graph, recorder).run(*fakes)
        if autocasts != torch.is_autocast_enabled("cpu"):
            raise UnsupportedError("a region of autocast that outlasts the graph")
        leaves_grad_enabled = torch.is_grad_enabled()
    if any(recorder.slot_of(fakes[i]) is not slot for i, slot in slots.items()):
        raise UnsupportedError("an op that changes the shape of an input in place")
    if any(x._backward_hooks or x.retains_grad for x in recorder.tensors if not x.is_leaf):
        raise UnsupportedError("a hook on a tensor that the graph makes")

    results = _Results(recorder, slots)
    updates = [
        Update(i, results.add(slot, fakes[i], slot.has_recorded_write), slot.has_recorded_write)
        for i, slot in slots.items()
        if slot.version
    ]
    described = results.describe(outputs)
    symbols = {x.node.expr: i for i, x in enumerate(fakes) if isinstance(x, torch.SymInt)}
    symbols = {symbol: i for symbol, i in symbols.items() if symbol.is_Symbol}
    steps = live_steps(recorder.steps, (x.variable for x in results.stored))
    return Program(
        given,
        symbols,
        [symbol for symbol in symbols if mode.shape_env.bound_sympy(symbol).lower >= 0],
        recorder.draws,
        steps,
        results.stored,
        updates,
        described,
        leaves_grad_enabled,
    )


class _Results:
    """Chooses what compiled code returns. Outputs that share memory must still do so afterwards."""

    def __init__(self, recorder: Recorder, inputs: dict[int, Slot]) -> None:
        self._recorder = recorder
        self._inputs = {slot: i for i, slot in inputs.items()}
        self.stored: list[Stored] = []

    def add(self, slot: Slot, tensor: Any, requires_grad: bool) -> int:
        value = self._recorder.value_of(slot)
        if requires_grad and not value.is_active and tensor.grad_fn is not None:
            raise UnsupportedError(f"the derivative {tensor.grad_fn.name()}, which is not traced")
        value = value if requires_grad else self._recorder.detach(value)
        self.stored.append(stored_like(value, tensor))
        return len(self.stored) - 1

    def describe(self, outputs: Sequence[Any]) -> list[Any]:
        recorder = self._recorder
        sharing: dict[Slot, set[Slot]] = {}
        for slot in (recorder.slot_of(x) for x in outputs if isinstance(x, torch.Tensor)):
            sharing.setdefault(slot.root, set()).add(slot)
        owners = {recorder.slot_of(x): x for x in recorder.tensors}
        positions: dict[Slot, int] = {}

        def describe(x: Any) -> Any:
            if not isinstance(x, torch.Tensor):
                if isinstance(x, list | tuple | dict) or any(variables_in(recorder.describe(x))):
                    raise UnsupportedError("an output that is a container, or a tensor's item")
                return recorder.describe(x)
            slot = recorder.slot_of(x)
            base = slot.root if slot.root in self._inputs else _common_base(sharing[slot.root])
            views = [s.view for s in slot.lineage[len(base.lineage) :] if s.view]
            if x.grad_fn is not None and any(view.rule == "detach" for view in views):
                raise UnsupportedError("an output with a history apart from that of its memory")
            calls = tuple((view.call, view.position) for view in views)
            if base in self._inputs:
                return Alias(True, self._inputs[base], calls)
            if base not in owners:
                raise UnsupportedError("outputs that share memory with a reshaped tensor")
            if base not in positions:
                positions[base] = self.add(base, owners[base], owners[base].requires_grad)
            return Alias(False, positions[base], calls)

        return [*map(describe, outputs)]


def _common_base(slots: set[Slot]) -> Slot:
    """The tensor to make them all of. A factory such as `zeros` hands out a detached view."""
    if len(slots) == 1:
        return next(iter(slots))
    (base, *_), *below = zip(*(slot.lineage for slot in slots), strict=False)
    for first, *others in below:
        if first.view.rule != "detach" or any(other is not first for other in others):
            break
        base = first
    return base
