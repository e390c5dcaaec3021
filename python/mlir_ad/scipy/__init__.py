"""Parts of SciPy that can be traced, as in `jax.scipy`."""

from mlir_ad.scipy import linalg, special

__all__ = ["linalg", "special"]
