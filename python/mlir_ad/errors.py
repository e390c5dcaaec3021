"""The exceptions that mlir-ad adds to Python's own."""

from mlir_ad._ir.errors import (
    ConcretizationTypeError,
    DynamicSizeError,
    NonConcreteBooleanIndexError,
    TracerArrayConversionError,
    TracerBoolConversionError,
    TracerIntegerConversionError,
    UnexpectedTracerError,
)
from mlir_ad._native import CompileError

__all__ = [
    "CompileError",
    "ConcretizationTypeError",
    "DynamicSizeError",
    "NonConcreteBooleanIndexError",
    "TracerArrayConversionError",
    "TracerBoolConversionError",
    "TracerIntegerConversionError",
    "UnexpectedTracerError",
]


# Tracebacks then show the name that users can import.
for _name in __all__:
    globals()[_name].__module__ = __name__
