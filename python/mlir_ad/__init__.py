"""Automatic differentiation and compilation for the CPU, with the interface of JAX."""

from mlir_ad import (
    _stored_names,
    checkpoint_policies,
    config,
    debug,
    errors,
    flatten_util,
    lax,
    logic,
    nn,
    numpy,
    ops,
    random,
    scipy,
    test_util,
    tree,
    tree_util,
)
from mlir_ad._core.array import Array
from mlir_ad._core.dtypes import float0
from mlir_ad._derived.conveniences import (
    block_until_ready,
    clear_caches,
    debug_nans,
    default_backend,
    default_matmul_precision,
    device_get,
    device_put,
    disable_jit,
    named_scope,
)
from mlir_ad._derived.jacobians import hessian, jacfwd, jacrev, jacrev as jacobian
from mlir_ad._derived.loading import Module, load, parse
from mlir_ad._derived.naming import named, named_vjp
from mlir_ad._derived.nonsmooth import (
    clarke_jacobian,
    find_kinks,
    limiting_jacobian,
    limiting_vjp,
)
from mlir_ad._derived.sparse_jacobians import sparse_hessian, sparse_jacobian
from mlir_ad._native import version as __version__
from mlir_ad._transforms.batching import vmap
from mlir_ad._transforms.custom_rules import checkpoint, checkpoint as remat, custom_jvp, custom_vjp
from mlir_ad._transforms.derivatives import (
    grad,
    jvp,
    linear_transpose,
    linearize,
    value_and_grad,
    vjp,
)
from mlir_ad._transforms.external import ShapeDtypeStruct, eval_shape, pure_callback
from mlir_ad._transforms.jit import _unpickle as _unpickle, jit
from mlir_ad.test_util import check_grads

__all__ = [
    "Array",
    "Module",
    "ShapeDtypeStruct",
    "__version__",
    "block_until_ready",
    "check_grads",
    "checkpoint",
    "checkpoint_policies",
    "clarke_jacobian",
    "clear_caches",
    "config",
    "custom_jvp",
    "custom_vjp",
    "debug",
    "debug_nans",
    "default_backend",
    "default_matmul_precision",
    "device_get",
    "device_put",
    "disable_jit",
    "errors",
    "eval_shape",
    "find_kinks",
    "flatten_util",
    "float0",
    "grad",
    "hessian",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jit",
    "jvp",
    "lax",
    "limiting_jacobian",
    "limiting_vjp",
    "linear_transpose",
    "linearize",
    "load",
    "logic",
    "named",
    "named_scope",
    "named_vjp",
    "nn",
    "numpy",
    "ops",
    "parse",
    "pure_callback",
    "random",
    "remat",
    "scipy",
    "sparse_hessian",
    "sparse_jacobian",
    "test_util",
    "tree",
    "tree_util",
    "value_and_grad",
    "vjp",
    "vmap",
]

_stored_names.register()
