"""Lets a pickle find what has moved since the release that wrote it.

A pickle names each function and class by the module that defined it, which is often a private one.
"""

import importlib
import sys

_MODULES = {
    "_conveniences": "_derived.conveniences",
    "_core.eager": "_eager.traces",
    "_core.nodes": "_eager.nodes",
    "_core.tapes": "_eager.tapes",
    "_loading": "_derived.loading",
    "_numpy.arguments": "_primitives.arguments",
    "_numpy.factorizations": "_derived.factorizations",
    "_primitives.lapack": "_stored_callbacks",
    "_transforms.jacobians": "_derived.jacobians",
    "_transforms.naming": "_derived.naming",
    "_transforms.nonsmooth": "_derived.nonsmooth",
    "_transforms.sparse_jacobians": "_derived.sparse_jacobians",
    "_transforms.sparsity": "_derived.sparsity",
}

#: Those that left a module which is still there.
_NAMES = {
    ("_lax.control", "scan"): "_transforms.scan",
    ("_lax.operations", "erf_inv"): "_lax.special",
    ("_lax.operations", "lgamma"): "_lax.special",
    ("_numpy.contraction", "convolve"): "_derived.correlation",
    ("_numpy.contraction", "correlate"): "_derived.correlation",
    ("_numpy.creation", "positions"): "_primitives.axes",
    ("_numpy.searching", "_order_on_host"): "_stored_callbacks",
    ("_numpy.shaping", "broadcast_to"): "_primitives.axes",
    ("_numpy.shaping", "moveaxis"): "_primitives.axes",
    ("_numpy.shaping", "transpose"): "_primitives.axes",
    ("_transforms.derivatives", "abstract_type"): "_core.array",
}


def register() -> None:
    for old, new in _MODULES.items():
        sys.modules[f"mlir_ad.{old}"] = importlib.import_module(f"mlir_ad.{new}")
    for (old, name), new in _NAMES.items():
        moved = getattr(importlib.import_module(f"mlir_ad.{new}"), name)
        setattr(importlib.import_module(f"mlir_ad.{old}"), name, moved)
