"""Writes MLIR: types, sizes, functions and the ops in them."""
