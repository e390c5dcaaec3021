"""The functions that `mlir_ad.lax` gathers."""
