"""Importing this fills the table of rules."""

from mlir_ad._torch.rules import (  # noqa: F401
    activations,
    convolutions,
    creation,
    elementwise,
    gradients,
    indexing,
    linalg,
    losses,
    normalization,
    pooling,
    products,
    recurrent,
    reductions,
    views,
)
