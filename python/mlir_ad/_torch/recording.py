"""Watches PyTorch run on fake tensors, and writes down what it does as steps.

The recorder sits below autograd, and so sees what autograd would: whether grad is enabled, and
whether each operand requires grad. Wherever autograd would cut the derivative, it adds a `detach`.
"""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import sympy
import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from mlir_ad._core.locations import Location
from mlir_ad._ir.types import is_inexact
from mlir_ad._torch import operators
from mlir_ad._torch.aliases import Slot, View
from mlir_ad._torch.errors import UnsupportedError
from mlir_ad._torch.program import (
    Blank,
    Call,
    Formula,
    Step,
    Stored,
    Variable,
    leaves_of,
    map_leaves,
    variables_in,
)
from mlir_ad._torch.tensors import DTYPES, to_numpy

aten = torch.ops.aten
_SYMBOLIC = torch.SymInt, torch.SymFloat, torch.SymBool


def tensors_in(value: Any) -> list[Any]:
    values = value if isinstance(value, list | tuple) else [value]
    return [x for x in leaves_of([*values]) if isinstance(x, torch.Tensor)]


def _size(size: Any) -> Any:
    if isinstance(size, int):
        return size
    if free_unbacked_symbols(size):
        raise UnsupportedError("a tensor whose size depends on data")
    return int(size.node.expr) if size.node.expr.is_number else size.node.expr


def variable_like(tensor: Any, is_active: bool = False) -> Variable:
    if not tensor.is_cpu or tensor.layout != torch.strided or tensor.is_nested:
        raise UnsupportedError(f"a tensor on {tensor.device} with the layout {tensor.layout}")
    if tensor.dtype not in DTYPES:
        raise UnsupportedError(f"a tensor of {tensor.dtype}")
    dtype = DTYPES[tensor.dtype]
    return Variable(tuple(map(_size, tensor.shape)), dtype, is_active and is_inexact(dtype))


def stored_like(variable: Variable, tensor: Any) -> Stored:
    """An axis that is broadcast, or has one element, stays behind the axis before it."""
    sizes, strides = (
        [x if isinstance(x, int) else x.node.hint for x in xs]
        for xs in (tensor.shape, tensor.stride())
    )
    keys = [float("inf")]
    for size, stride in zip(sizes, strides, strict=True):
        keys.append(stride if stride and size > 1 else keys[-1])
    return Stored(variable, tuple(sorted(range(tensor.ndim), key=lambda axis: -keys[axis + 1])))


class Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self.draws: list[tuple[Stored, Call]] = []
        self.location: Location | None = None
        # Each entry holds the tensor whose id is its key.
        self._slots: dict[int, tuple[Any, Slot]] = {}
        self._items: dict[sympy.Symbol, Variable] = {}
        #: Above 0 inside a decomposition, where no tensor requires grad and all may be active.
        self._depth = 0

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False

    @property
    def tensors(self) -> list[Any]:
        return [tensor for tensor, _ in self._slots.values()]

    def bind(self, tensor: Any, slot: Slot) -> Slot:
        self._slots[id(tensor)] = tensor, slot
        return slot

    def slot_of(self, tensor: Any) -> Slot:
        if id(tensor) in self._slots:
            return self._slots[id(tensor)][1]
        if isinstance(tensor, FakeTensor) or tensor.requires_grad:
            raise UnsupportedError("a tensor that is neither an input nor made by an op")
        with _disable_current_modes():
            array = to_numpy(tensor).copy()
        return self.bind(tensor, Slot(self.add("constant", variable_like(tensor), array=array)))

    def add(self, name: str, like: Variable, /, **arguments: Any) -> Variable:
        return self.add_step(name, arguments, [like])[0]

    def add_step(
        self, name: str, arguments: dict[str, Any], like: Sequence[Variable]
    ) -> list[Variable]:
        is_active = name != "detach" and any(x.is_active for x in variables_in(arguments))
        results = [Variable(x.shape, x.dtype, is_active and is_inexact(x.dtype)) for x in like]
        self.steps.append(Step(name, arguments, results, self.location))
        return results

    def detach(self, value: Variable) -> Variable:
        return self.add("detach", value, x=value) if value.is_active else value

    def value_of(self, slot: Slot) -> Variable:
        if (view := slot.view) and slot.version != slot.root.version:
            arguments = {"x": self.value_of(view.parent), **view.arguments}
            value = self.add_step(view.rule, arguments, view.results)[view.position or 0]
            # A detached tensor shares its elements, but has a history of its own.
            has_history = view.rule == "detach" and slot.value.is_active
            slot.value = self._with_value(slot.value, value) if has_history else value
            slot.version = slot.root.version
        return slot.value

    def read(self, tensor: Any) -> Variable:
        """The tensor as an op sees it now."""
        value = self.value_of(self.slot_of(tensor))
        if self._depth or self.slot_of(tensor).is_below_autograd:
            return value
        if not (tensor.requires_grad and torch.is_grad_enabled()):
            return self.detach(value)
        if not value.is_active and tensor.grad_fn is not None:
            raise UnsupportedError(f"the derivative {tensor.grad_fn.name()}, which is not traced")
        return value

    def describe(self, value: Any) -> Any:
        """An argument that is no tensor, as steps hold it."""
        if not isinstance(value, _SYMBOLIC):
            return value
        expression = value.node.expr
        if not expression.free_symbols:
            return value.node.pytype(expression)
        symbols = expression.free_symbols & self._items.keys()
        return Formula(expression, {symbol: self._items[symbol] for symbol in symbols})

    def operand(self, value: Any) -> Any:
        return self.read(value) if isinstance(value, torch.Tensor) else self.describe(value)

    def _overwrite(self, tensor: Any, value: Variable) -> None:
        if not value.is_active and (old := self.read(tensor)).is_active:
            value = self.add("copy", old, x=old, src=value)
        self._write(self.slot_of(tensor), value, self._depth > 0 or torch.is_grad_enabled())

    def _write(self, slot: Slot, value: Variable, is_recorded: bool) -> None:
        """A write that autograd does not record leaves the derivative as it was."""
        old = self.value_of(slot)
        if value.dtype != old.dtype:
            value = self.add("_to_copy", old, x=value)
        self._write_up(slot, value if is_recorded else self._with_value(old, value), is_recorded)

    def _with_value(self, old: Variable, value: Variable) -> Variable:
        value = self.detach(value)
        return self.add("with_value", old, x=old, value=value) if old.is_active else value

    def _write_up(self, slot: Slot, value: Variable, is_recorded: bool) -> None:
        if not (view := slot.view):
            slot.has_recorded_write |= is_recorded and value.is_active
            slot.value, slot.version = value, slot.version + 1
        elif view.rule == "detach":
            self._write(view.parent, value, is_recorded=False)
            slot.value, slot.version = value, slot.root.version
        else:
            whole, shown = self.value_of(view.parent), Step(view.rule, {}, view.results)
            how = {"view": shown, "position": view.position, "arguments": view.arguments}
            written = self.add("write_view", whole, x=whole, part=value, **how)
            self._write_up(view.parent, written, is_recorded)

    @contextlib.contextmanager
    def isolated(self, tensors: Sequence[Any]) -> Iterator[list[Slot]]:
        """Meanwhile `tensors` are roots, with the values that an op would read now."""
        before = [self.slot_of(tensor) for tensor in tensors]
        values = [*map(self.read, tensors)]
        for tensor, value in zip(tensors, values, strict=True):
            self.bind(tensor, Slot(value))
        try:
            yield [*map(self.slot_of, tensors)]
        finally:
            for tensor, slot in zip(tensors, before, strict=True):
                self.bind(tensor, slot)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if operators.is_query(op):
            return op(*args, **kwargs)
        if torch._C._current_graph_task_id() != self._graph_task:
            raise UnsupportedError("a backward pass inside the graph")
        try:
            return self._record(op, args, kwargs)
        except UnsupportedError as error:
            if self._depth or str(error).startswith(f"{op}"):
                raise
            raise UnsupportedError(f"{op}, which needs {error}") from None

    def __enter__(self) -> Any:
        if not self._depth:
            self._graph_task = torch._C._current_graph_task_id()
        return super().__enter__()

    def _record(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if op is aten._local_scalar_dense.default:
            return self._item(args[0])
        if operators.is_draw(op):
            return self._draw(op, args, kwargs)
        if op is aten.lift_fresh.default:
            result = op(*args)
            self.bind(result, Slot(self.slot_of(args[0]).value))
            return result
        if single := operators.for_one_tensor(op):
            return self._map_over_lists(op, single, args, kwargs)
        has_rule = operators.rule_name(op) is not None
        if not has_rule and op not in operators.OUR_DECOMPOSITIONS:
            if operators.is_composite(op):
                with self:
                    return op.decompose(*args, **kwargs)
            if op._schema.is_mutable:
                return self._mutate(op, args, kwargs)
        if op.is_view:
            return self._view(op, args, kwargs)
        values, result = self._evaluate(op, args, kwargs)
        resolves_bit = op is aten.clone.default and (args[0].is_conj() or args[0].is_neg())
        for tensor, value in zip(tensors_in(result), values, strict=True):
            self.bind(tensor, Slot(value, is_below_autograd=resolves_bit))
        return result

    def _evaluate(self, op: Any, args: Any, kwargs: dict[str, Any]) -> tuple[list[Variable], Any]:
        name = operators.rule_name(op)
        arguments = operators.rule_arguments(op, args, kwargs) if name else None
        if arguments is None and (name or not operators.decomposition(op)):
            raise UnsupportedError(f"{op}" + " with these arguments" * bool(name))
        result = op(*args, **kwargs)
        like = [*map(variable_like, tensors_in(result))]
        if name and arguments is not None:
            return self.add_step(name, map_leaves(self.operand, arguments), like), result
        return self._decompose(op, args, kwargs, like), result

    def _decompose(
        self, op: Any, args: Any, kwargs: dict[str, Any], like: list[Variable]
    ) -> list[Variable]:
        """Only the values come from the decomposition, whose strides and aliases may differ."""
        decomposition, operands = operators.decomposition(op), tensors_in([args, kwargs])
        assert decomposition
        with self.isolated(operands) as slots:
            self._depth += 1
            try:
                with self:
                    parts = decomposition(*args, **kwargs)
                if parts is NotImplemented:
                    raise UnsupportedError(f"{op} with these arguments")
                values = [*map(self.read, tensors_in(parts))]
            finally:
                self._depth -= 1
        for tensor, slot in zip(operands, slots, strict=True):
            if slot.version:
                self._write(self.slot_of(tensor), slot.value, is_recorded=False)
        if op in operators.OUR_DECOMPOSITIONS:
            values += [self.add("empty", unread) for unread in like[len(values) :]]
        return [
            value if value.dtype == wanted.dtype else self.add("_to_copy", wanted, x=value)
            for value, wanted in zip(values, like, strict=True)
        ]

    def _map_over_lists(self, op: Any, single: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        count = len(next(x for x in args if isinstance(x, list)))
        rows = zip(*(x if isinstance(x, list) else [x] * count for x in args), strict=True)
        with self:
            results = [single(*row, **kwargs) for row in rows]
        return results if op._schema.returns else None

    def _view(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = operators.rule_name(op)
        arguments = operators.rule_arguments(op, args, kwargs) if name else None
        if not name or arguments is None:
            raise UnsupportedError(f"{op}")
        result, parent = op(*args, **kwargs), self.slot_of(arguments.pop("x"))
        if name == "as_strided":
            arguments |= self._strided_base(args[0], result)
        if not self._depth and not torch.is_grad_enabled() and name != "detach":
            detach = View(parent, "detach", {}, [parent.value], None, Call(aten.detach, (), {}))
            parent = Slot(self.detach(self.value_of(parent)), detach, parent.root.version)
        arguments = map_leaves(self.describe, arguments)
        call = Call(op, map_leaves(self.describe, args[1:]), map_leaves(self.describe, kwargs))
        tensors = tensors_in(result)
        like = [*map(variable_like, tensors)]
        values = self.add_step(name, {"x": self.value_of(parent), **arguments}, like)
        for i, (tensor, value) in enumerate(zip(tensors, values, strict=True)):
            view = View(parent, name, arguments, like, None if tensor is result else i, call)
            self.bind(tensor, Slot(value, view, parent.root.version))
        return result

    def _strided_base(self, tensor: Any, result: Any) -> dict[str, Any]:
        """What `as_strided` must know of the memory, which a step has no other trace of."""
        order = stored_like(self.slot_of(tensor).value, tensor).order
        start = result.storage_offset() - tensor.storage_offset()
        last = start + sum((n - 1) * s for n, s in zip(result.shape, result.stride(), strict=True))
        if not tensor.permute(order).is_contiguous() or start < 0 or last >= tensor.numel():
            raise UnsupportedError("memory outside its operand")
        return {"storage_offset": start, "order": order}

    def _mutate(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        pure, outs = operators.without_mutation(op), operators.written_outs(op)
        if pure is None:
            raise UnsupportedError(f"{op}")
        if torch.Tag.inplace_view in op.tags:
            return self._mutate_shape(op, pure, args, kwargs)
        targets = tensors_in([kwargs[name] for name in outs] if outs else args[0])
        with self:
            result = pure(*args, **{k: v for k, v in kwargs.items() if k not in outs})
        for target, new in zip(targets, tensors_in(result), strict=True):
            if target.shape != new.shape:
                raise UnsupportedError(f"{op}, which resizes a tensor")
            if any(n > 1 and s == 0 for n, s in zip(target.shape, target.stride(), strict=True)):
                raise UnsupportedError(f"{op} on a tensor whose elements overlap")
            self._overwrite(target, self.slot_of(new).value)
        if not op._schema.returns:
            return None
        return targets[0] if len(targets) == 1 else tuple(targets)

    def _mutate_shape(self, op: Any, pure: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if not pure.is_view:
            raise UnsupportedError(f"{op}")
        slot = self.slot_of(self._view(pure, args, kwargs))
        self.bind(args[0], dataclasses.replace(slot))
        return op(*args, **kwargs)

    def _draw(self, op: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        def describe(x: Any) -> Any:
            if isinstance(x, torch.Tensor):
                return Blank([*map(describe, x.shape)], [*map(describe, x.stride())], x.dtype)
            if any(variables_in(described := self.describe(x))):
                raise UnsupportedError("a parameter that is computed in the graph")
            return described

        result = op(*args, **kwargs)
        value = variable_like(result)
        call = Call(op, map_leaves(describe, args), map_leaves(describe, kwargs))
        self.draws.append((stored_like(value, result), call))
        if not op._schema.is_mutable:
            self.bind(result, Slot(value))
            return result
        self._overwrite(args[0], value)
        return result

    def _item(self, tensor: Any) -> Any:
        number = aten._local_scalar_dense.default(tensor)
        if isinstance(number, _SYMBOLIC) and number.node.expr.free_symbols:
            if not number.node.expr.is_Symbol:
                raise UnsupportedError("the value of a condition")
            self._items[number.node.expr] = self.detach(self.read(tensor))
        return number
