"""The exceptions of tracing. Users know them from `mlir_ad.errors`."""


class ConcretizationTypeError(TypeError):
    """Python needed the contents of an array that has none yet, as under `jit` or `vmap`."""


class TracerBoolConversionError(ConcretizationTypeError):
    """`if` or `while` tested a traced value. Use `numpy.where` or `lax.cond`."""


class TracerIntegerConversionError(ConcretizationTypeError):
    """A traced value served as a size or a list index. Make it a static argument of `jit`."""


class TracerArrayConversionError(ConcretizationTypeError):
    """A traced value went to code that needs a NumPy array. Use `mlir_ad.numpy` there."""


class DynamicSizeError(ConcretizationTypeError):
    """Python needed the size of an axis that `dynamic_axes` leaves open until the call."""


class NonConcreteBooleanIndexError(IndexError):
    """A traced mask was an index, so the result's shape is unknown. Use `numpy.where`."""


class UnexpectedTracerError(RuntimeError):
    """A traced value outlived its transformation, in a global or a list. Return it instead."""
