"""PyTorch's tensors as NumPy's arrays and back, without a copy."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from mlir_ad._ir.types import BFLOAT16, ELEMENT_TYPES, DType

DTYPES: dict[Any, DType] = {getattr(torch, dtype.name): dtype for dtype in ELEMENT_TYPES}
TORCH_DTYPES = {ours: theirs for theirs, ours in DTYPES.items()}


def to_numpy(tensor: torch.Tensor) -> np.ndarray:
    if not tensor.is_cpu:
        raise ValueError(f"mlir_ad runs on the CPU, but got a tensor on {tensor.device}")
    tensor = tensor.detach().resolve_conj().resolve_neg()
    # `Tensor.numpy` would forbid its owner ever to resize the tensor.
    if tensor.dtype == torch.bfloat16:
        return np.from_dlpack(tensor.view(torch.int16)).view(BFLOAT16)
    return np.from_dlpack(tensor)


def to_torch(array: np.ndarray) -> torch.Tensor:
    if array.dtype == BFLOAT16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(np.asarray(array))


def inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))
