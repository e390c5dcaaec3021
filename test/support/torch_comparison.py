"""Runs a function eagerly and through the backend, and compares all that a caller can see."""

import copy
import warnings

import torch
from torch.utils import _pytree as pytree

from mlir_ad.torch import FallbackWarning, backend


def compile_whole(function, **options):
    """A graph break or a fallback is an error."""
    torch.compiler.reset()
    compiled = torch.compile(function, backend=backend, **{"fullgraph": True} | options)

    def call(*args):
        with warnings.catch_warnings():
            warnings.simplefilter("error", FallbackWarning)
            return compiled(*args)

    return call


def observe(function, args, module=None):
    """The outputs, which of them require grad, the gradients, and the arguments afterwards."""
    args = [copy.deepcopy(x) for x in args]
    state = [*module.parameters(), *module.buffers()] if module else []
    leaves = [x for x in (*args, *state) if isinstance(x, torch.Tensor)]
    torch.manual_seed(1)
    outputs = [x for x in pytree.tree_leaves(function(*args)) if isinstance(x, torch.Tensor)]
    active = [x for x in outputs if x.requires_grad]
    # These also show whether the function left the generator in the same state.
    seeds = [torch.randn(x.shape, dtype=x.dtype) for x in active]
    wrt = [x for x in leaves if x.requires_grad]
    gradients = torch.autograd.grad(active, wrt, seeds, allow_unused=True) if active else []
    return {
        "outputs": outputs,
        "requires_grad": [x.requires_grad for x in outputs],
        "gradients": list(gradients),
        "afterwards": leaves,
    }


def assert_same(function, *args, **options):
    """In float64, PyTorch's own tolerance of 1e-7 applies."""
    actual = observe(compile_whole(function, **options), args)
    torch.testing.assert_close(actual, observe(function, args), equal_nan=True)


def randn(*shape, dtype=torch.float64, requires_grad=True):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, dtype=dtype, generator=generator).requires_grad_(requires_grad)
