"""How a graph that cannot be compiled is reported."""


class UnsupportedError(Exception):
    """The graph must run eagerly. The message completes "cannot compile"."""


class FallbackWarning(UserWarning):
    """A graph of `torch.compile` runs eagerly, because mlir_ad cannot compile it."""

    __module__ = "mlir_ad.torch"
