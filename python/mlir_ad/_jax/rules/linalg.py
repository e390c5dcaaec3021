"""Factorizations, solvers, Fourier transforms and sorting."""

from mlir_ad._jax.rules.callbacks import run_in_xla
from mlir_ad._jax.table import rule

rule("cholesky lu triangular_solve tridiagonal_solve eigh svd fft sort top_k approx_top_k select_and_scatter", derived_by_jax=True)(run_in_xla)
