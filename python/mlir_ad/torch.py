"""The backend of `torch.compile`, and functions of mlir-ad inside PyTorch's autograd."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from mlir_ad import tree
from mlir_ad._core import trees
from mlir_ad._torch.errors import FallbackWarning
from mlir_ad._torch.tensors import to_numpy, to_torch
from mlir_ad._transforms.batching import vmap
from mlir_ad._transforms.derivatives import jvp, vjp
from mlir_ad._transforms.jit import jit

__all__ = ["FallbackWarning", "backend", "wrap"]

_FlatFunction = Callable[..., Sequence[Any]]


def backend(graph: Any, inputs: Sequence[Any], **settings: Any) -> Callable[..., Any]:
    """What `torch.compile(model, backend="mlir_ad")` calls for each graph.

    A graph that cannot be compiled runs eagerly, after a `FallbackWarning` that says why.
    """
    # PyTorch's compiler takes seconds to import, and `wrap` does not need it.
    from mlir_ad._torch.backend import Graph

    if settings.get("options"):
        raise ValueError(f"the mlir_ad backend has no options, but got {settings['options']}")
    return Graph(graph, inputs)


def _trace_recurrent_layers() -> None:
    """Dynamo would otherwise end a graph at `nn.LSTM`, `nn.GRU` and `nn.RNN`."""
    torch._dynamo.config.allow_rnn = True


backend._dynamo_backend_init = _trace_recurrent_layers  # type: ignore[attr-defined]


def _is_inexact(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


@functools.lru_cache(maxsize=256)
def _derivative(
    mode: str, fun: _FlatFunction, count: int, wrt: tuple[int, ...], outputs: tuple[int, ...]
) -> _FlatFunction:
    """A function of the `count` arguments and then the seeds."""

    def derived(*values: Any) -> Sequence[Any]:
        def restricted(*active: Any) -> list[Any]:
            given = dict(zip(wrt, active, strict=True))
            results = fun(*(given.get(i, x) for i, x in enumerate(values[:count])))
            return [results[i] for i in outputs]

        primals, seeds = [values[i] for i in wrt], values[count:]
        if mode == "jvp":
            return jvp(restricted, primals, seeds)[1]
        # PyTorch's complex gradients are the conjugates of ours.
        return [x.conj() for x in vjp(restricted, *primals)[1]([x.conj() for x in seeds])]

    return jit(derived)


@functools.lru_cache(maxsize=256)
def _batched(fun: _FlatFunction, axes: tuple[int | None, ...]) -> _FlatFunction:
    return jit(vmap(fun, axes))


class _Function(torch.autograd.Function):
    """Its backward pass is another such function, so derivatives of any order work."""

    @staticmethod
    def forward(fun: _FlatFunction, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(map(to_torch, fun(*map(to_numpy, tensors))))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> None:
        ctx.fun, *tensors = inputs
        ctx.inexact = [*map(_is_inexact, outputs)]
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*(x for x in outputs if not _is_inexact(x)))

    @staticmethod
    def vmap(_: Any, axes: tuple[Any, ...], fun: _FlatFunction, *tensors: Any) -> tuple[Any, Any]:
        outputs = _Function.apply(_batched(fun, axes[1:]), *tensors)
        return outputs, (0,) * len(outputs)

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        tensors = ctx.saved_tensors
        wrt = tuple(i for i, needed in enumerate(ctx.needs_input_grad[1:]) if needed)
        seeds = {i: x for i, x in enumerate(cotangents) if x is not None}
        pullback = _derivative("vjp", ctx.fun, len(tensors), wrt, tuple(seeds))
        gradients = dict(
            zip(wrt, _Function.apply(pullback, *tensors, *seeds.values()), strict=True)
        )
        return None, *map(gradients.get, range(len(tensors)))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        tensors = ctx.saved_tensors
        seeds = {i: x for i, x in enumerate(tangents) if x is not None}
        outputs = tuple(i for i, is_inexact in enumerate(ctx.inexact) if is_inexact)
        pushforward = _derivative("jvp", ctx.fun, len(tensors), tuple(seeds), outputs)
        results = dict(
            zip(outputs, _Function.apply(pushforward, *tensors, *seeds.values()), strict=True)
        )
        return tuple(map(results.get, range(len(ctx.inexact))))


class _ClosedOverTensors(torch.overrides.TorchFunctionMode):
    """Sees the tensors that a function reads while it is traced. They become constants."""

    #: These give nothing that has a derivative.
    _HARMLESS = ("__get__", "__len__", "detach", "dim", "numel", "size")

    def __init__(self) -> None:
        super().__init__()
        self._seen: dict[int, torch.Tensor] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        is_view = name == "__get__" and isinstance(result, torch.Tensor)
        if name not in self._HARMLESS or (is_view and func.__self__.__name__ != "data"):
            leaves = tree.leaves((args, kwargs))
            self._seen |= {id(x): x for x in leaves if isinstance(x, torch.Tensor)}
        return result

    def require_constant(self) -> None:
        for x in [*self._seen.values()]:
            if x.requires_grad or torch.autograd.forward_ad.unpack_dual(x).tangent is not None:
                raise TypeError(
                    f"the wrapped function closes over a tensor of shape {tuple(x.shape)} that "
                    "needs a derivative, which it would not get. Pass the tensor as an argument, "
                    "or use `tensor.detach()` to make it a constant."
                )


def wrap(fun: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a function of CPU tensors for autograd and `torch.func`, compiled as by `jit`.

    Arguments and results can be nested containers. Leaves that are no tensors are static. The
    backward pass runs `fun` again, fused with its adjoint. A tensor that requires grad must be an
    argument: closing over one raises `TypeError`.
    """
    closed_over = _ClosedOverTensors()

    @functools.lru_cache(maxsize=256)
    def flatten(structure: Any, others: tuple[Any, ...], _: Any) -> tuple[_FlatFunction, list[Any]]:
        result_structure: list[Any] = [None]

        def flat_function(*arrays: Any) -> list[Any]:
            given = iter(arrays)
            args, kwargs = tree.unflatten(
                structure, [next(given) if x is None else x for x in others]
            )
            with closed_over:
                leaves, result_structure[0] = trees.flatten_operands(fun(*args, **kwargs))
            return leaves

        return jit(flat_function), result_structure

    def run(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = tree.flatten((args, kwargs))
        leaves = [torch.tensor(x) if isinstance(x, np.ndarray) else x for x in leaves]
        others = tuple(None if isinstance(x, torch.Tensor) else x for x in leaves)
        tensors = [x for x in leaves if isinstance(x, torch.Tensor)]
        kinds = (*map(type, others), *((x.shape, x.dtype) for x in tensors))
        flat_function, result_structure = flatten(structure, others, kinds)
        outputs = _Function.apply(flat_function, *tensors)
        closed_over.require_constant()
        return tree.unflatten(result_structure[0], outputs)

    @functools.wraps(fun, updated=())
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        untraced = torch.compiler.disable(run) if torch.compiler.is_compiling() else run
        return untraced(*args, **kwargs)

    return wrapped
