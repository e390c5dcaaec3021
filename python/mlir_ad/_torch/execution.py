"""Runs a compiled program on PyTorch's tensors, as one node of autograd."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from mlir_ad._torch.formulas import evaluate
from mlir_ad._torch.passes import Passes
from mlir_ad._torch.program import Alias, Blank, Call, Formula, Program, Stored, map_leaves
from mlir_ad._torch.tensors import inverse, to_numpy, to_torch

#: What PyTorch raises for a failed check, by the words of ours.
_ERRORS = {"index out of range": IndexError, "a matrix is singular": torch.linalg.LinAlgError}


def _store(tensor: torch.Tensor, stored: Stored) -> np.ndarray:
    return to_numpy(tensor).transpose(stored.order)


def _load(array: np.ndarray, stored: Stored) -> torch.Tensor:
    return to_torch(array.transpose(inverse(stored.order)))


def _conjugate(array: np.ndarray) -> np.ndarray:
    """PyTorch's complex gradients are the conjugates of ours."""
    return np.asarray(array.conj()) if array.dtype.kind == "c" else array


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graph: "CompiledGraph", symbols: list[Any], *operands: Any) -> Any:
        results, residuals = graph.run_forward(symbols, operands)
        ctx.graph, ctx.symbols = graph, symbols
        saved = (operands[i] for i in graph.passes.saved_operands)
        ctx.save_for_backward(*saved, *map(to_torch, residuals))
        ctx.set_materialize_grads(False)
        pairs = zip(results, graph.program.results, strict=True)
        ctx.mark_non_differentiable(*(x for x, stored in pairs if not stored.variable.is_active))
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError(
                "the mlir_ad backend, like Inductor, cannot differentiate its backward pass, as "
                "create_graph=True asks. Run that part of the model without torch.compile."
            )
        return None, None, *ctx.graph.run_backward(ctx.symbols, ctx.saved_tensors, cotangents)


class CompiledGraph:
    def __init__(self, program: Program) -> None:
        self.program, self.passes = program, Passes(program)
        self._operands = program.operands
        self._needs_node = any(x.variable.is_active for x in program.results)
        saved = {
            [*program.inputs, *[-1] * len(program.draws)][i] for i in self.passes.saved_operands
        }
        #: The inputs whose old values the backward pass reads.
        self._copied = saved & {update.input for update in program.updates}

    def writes_shared_memory(self, args: Sequence[Any]) -> bool:
        """Whether an input that is written to overlaps another, which the program cannot know."""
        if not self.program.updates:
            return False
        spans = {i: _memory_span(args[i]) for i in self.program.inputs if args[i].numel()}
        written = {update.input for update in self.program.updates}
        reach = {False: 0, True: 0}
        for i, (start, end) in sorted(spans.items(), key=lambda item: item[1]):
            if start < reach[True] or (i in written and start < reach[False]):
                return True
            reach[i in written] = max(reach[i in written], end)
        return False

    def __call__(self, *args: Any) -> list[Any]:
        program = self.program
        values = {symbol: args[i] for symbol, i in program.symbols.items()}

        def concrete(x: Any) -> Any:
            if isinstance(x, Blank):
                shape, strides = map_leaves(concrete, [x.shape, x.strides])
                return torch.empty_strided(shape, strides, dtype=x.dtype)
            return evaluate(x.expression, values) if isinstance(x, Formula) else x

        def run(call: Call, *first: Any) -> Any:
            rest, kwargs = map_leaves(concrete, [call.args, call.kwargs])
            return call.op(*first, *rest, **kwargs)

        def output(x: Any) -> Any:
            if not isinstance(x, Alias):
                return concrete(x)
            tensor = (args if x.is_of_input else results)[x.position]
            for call, position in x.views:
                tensor = run(call, tensor) if position is None else run(call, tensor)[position]
            return tensor

        symbols = self.passes.symbol_arrays(values)
        # The graph may have regions with and without grad, whatever the mode is at its start.
        with torch.enable_grad():
            operands = [args[i].clone() if i in self._copied else args[i] for i in program.inputs]
            operands += [run(call) for _, call in program.draws]
            if self._needs_node:
                results = _Node.apply(self, symbols, *operands)
            else:
                results, _ = self.run_forward(symbols, operands)
            for update in program.updates:
                with torch.set_grad_enabled(update.is_recorded):
                    args[update.input].copy_(results[update.result])
            outputs = [*map(output, program.outputs)]
        torch.set_grad_enabled(program.leaves_grad_enabled)
        return outputs

    def run_forward(self, symbols: list[Any], operands: Sequence[Any]) -> tuple[list[Any], Any]:
        try:
            arrays = self.passes.forward(*symbols, *map(_store, operands, self._operands))
        except (AssertionError, ZeroDivisionError) as error:
            kinds = (kind for words, kind in _ERRORS.items() if words in str(error))
            raise next(kinds, RuntimeError)(str(error)) from None
        results = self.program.results
        return [*map(_load, arrays, results)], arrays[len(results) :]

    @torch.compiler.disable
    def run_backward(
        self, symbols: list[Any], saved: Sequence[Any], cotangents: Sequence[Any]
    ) -> list[Any]:
        results, gradients = self.program.results, [None] * len(self._operands)
        seeded = [i for i, x in enumerate(cotangents) if x is not None]
        if seeded := [i for i in seeded if results[i].variable.is_active]:
            function, wrt = self.passes.backward(tuple(seeded))
            operands = [self._operands[i] for i in self.passes.saved_operands]
            arrays = [*map(_store, saved, operands), *map(to_numpy, saved[len(operands) :])]
            seeds = (_conjugate(_store(cotangents[i], results[i])) for i in seeded)
            for i, array in zip(wrt, function(*symbols, *arrays, *seeds), strict=True):
                gradients[i] = _load(_conjugate(array), self._operands[i])
        return gradients


def _memory_span(tensor: torch.Tensor) -> tuple[int, int]:
    start = tensor.data_ptr()
    if tensor.is_contiguous():
        return start, start + tensor.nbytes
    last = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    return start, start + (last + 1) * tensor.element_size()
