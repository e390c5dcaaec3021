"""The functions that `mlir_ad.numpy` gathers."""
