"""The rules for JAX's primitives. Importing this fills the table."""

from mlir_ad._jax.rules import (  # noqa: F401
    callbacks,
    control,
    elementwise,
    indexing,
    keys,
    linalg,
    reductions,
    shapes,
    sorting,
    windows,
)
