"""Jacobians and Hessians as SciPy's sparse arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mlir_ad import lax, numpy as xp, tree
from mlir_ad._core import options
from mlir_ad._core.array import to_operand, type_of
from mlir_ad._core.compilation import make_program, source_of
from mlir_ad._core.dispatch import innermost_trace
from mlir_ad._core.staging import label_of, stage
from mlir_ad._ir.function import link
from mlir_ad._ir.types import ArrayType, is_inexact
from mlir_ad._transforms import sparsity as patterns
from mlir_ad._transforms.batching import vmap
from mlir_ad._transforms.derivatives import check_kinds, grad, jvp, require_callable, vjp
from mlir_ad._transforms.external import eval_shape
from mlir_ad._transforms.jit import jit

if TYPE_CHECKING:
    from scipy.sparse import csr_array

#: The elements of the seeds in one batch of sweeps, which bounds its memory.
_BATCH_ELEMENTS = 1 << 22


class _Plan:
    """The pattern and the compiled sweeps, for one type of arguments."""

    def __init__(self, fun: Callable[..., Any], x: Any, args: Sequence[Any], sparsity: Any) -> None:
        self._leaves, structure = tree.flatten(args)
        self._x = x

        def flat_function(x_flat: Any, *leaves: Any) -> Any:
            y = fun(x_flat.reshape(x.shape), *tree.unflatten(structure, leaves))
            if not tree.structure(y).is_leaf():
                raise TypeError(f"a sparse Jacobian needs {label_of(fun)} to return one array")
            return xp.ravel(y)

        self._function = jit(flat_function)
        self._output = eval_shape(self._function, x.ravel(), *self._leaves)
        check_kinds("sparse_jacobian", "outputs", [ArrayType((), self._output.dtype)], "f")
        shape = self._output.shape[0], x.size
        if sparsity is None:
            self.pattern = patterns.detect_pattern(
                self._probe(self._push), self._probe(self._pull), shape
            )
        elif np.shape(sparsity) == shape:
            rows, columns = (
                sparsity if hasattr(sparsity, "nonzero") else np.array(sparsity)
            ).nonzero()
            self.pattern = patterns.make_pattern(rows, columns, shape)
        else:
            raise ValueError(
                f"sparsity has shape {np.shape(sparsity)}, but the Jacobian has {shape}"
            )
        self._compression = patterns.compress(self.pattern)
        self.entries = jit(self._entries)

    def _push(self, seed: Any, x: Any, *leaves: Any) -> Any:
        return jvp(lambda x: self._function(x, *leaves), (x,), (seed,))[1]

    def _pull(self, seed: Any, x: Any, *leaves: Any) -> Any:
        return vjp(lambda x: self._function(x, *leaves), x)[1](seed)[0]

    def _probe(self, sweep: Callable[..., Any]) -> patterns.Probe:
        operands = [self._x.ravel(), *self._leaves]
        dtype = self._x.dtype if sweep == self._push else self._output.dtype

        @functools.cache
        def compile_probe(size: int) -> Callable[[Any], Any]:
            (function, captures), _ = stage(
                "sparsity", sweep, [ArrayType((size,), dtype), *map(type_of, operands)], embeds=True
            )
            module = link(function)
            unknown = [i for i, x in enumerate(operands, 1) if is_inexact(x.dtype)]
            compiled = source_of(module, options.Options()).compile_dependence([0], unknown)
            program = make_program(module, compiled, function.argument_types, function.result_types)
            return lambda seed: program(seed, *operands, *captures)[0]

        return lambda mask: np.asarray(compile_probe(len(mask))(mask.astype(dtype))) != 0

    def _entries(self, x: Any, *leaves: Any) -> Any:
        plan = self._compression

        def sweep_colors(sweep: Callable[..., Any], colors: Any, count: int, dtype: Any) -> Any:
            def sweep_color(color: Any) -> Any:
                return sweep(xp.astype(color == colors, dtype), x.ravel(), *leaves)

            batch_size = max(_BATCH_ELEMENTS // max(self.pattern.shape), 1)
            if count <= batch_size:
                return vmap(sweep_color)(xp.arange(count))
            return lax.map(sweep_color, xp.arange(count), batch_size=batch_size)

        sweeps = [
            (self._push, plan.column_colors, plan.jvp_count, x.dtype),
            (self._pull, plan.row_colors, plan.vjp_count, self._output.dtype),
        ]
        compressed = [xp.ravel(sweep_colors(*each)) for each in sweeps if each[2]]
        return xp.concatenate([xp.zeros(0, x.dtype), *compressed])[plan.sources]


def sparse_jacobian(fun: Callable[..., Any], *, sparsity: Any = None) -> Callable[..., csr_array]:
    """Makes a function of `(x, *args)` that gives the Jacobian in `x` as SciPy's `csr_array`.

    `x` and the output are arrays, and count as flattened. `fun` is traced as by `jit`. The pattern
    holds for all float arguments. It is found once for each shape, and each value of the integer
    and boolean arguments.

    Args:
        sparsity: A dense or sparse matrix that is nonzero wherever the Jacobian can be. It saves
            the search, and must miss no entry.
    """
    require_callable(fun, "sparse_jacobian")
    plans: dict[Any, _Plan] = {}

    def evaluate(x: Any, /, *args: Any) -> csr_array:
        from scipy.sparse import csr_array

        x, args = to_operand(x), tree.map(to_operand, args)
        leaves, structure = tree.flatten(args)
        if innermost_trace([x, *leaves]):
            raise TypeError("a sparse Jacobian is a SciPy array, so it cannot be traced")
        check_kinds("sparse_jacobian", "arguments", [type_of(x)], "f")
        key = (
            structure,
            *map(type_of, [x, *leaves]),
            *(a.tobytes() for a in leaves if not is_inexact(a.dtype)),
        )
        if key not in plans:
            plans[key] = _Plan(fun, x, args, sparsity)
        pattern = plans[key].pattern
        entries = np.asarray(plans[key].entries(x, *leaves))
        return csr_array((entries, pattern.indices.copy(), pattern.indptr.copy()), pattern.shape)

    return evaluate


def sparse_hessian(fun: Callable[..., Any], *, sparsity: Any = None) -> Callable[..., csr_array]:
    """The `sparse_jacobian` of the gradient of a scalar function."""
    return sparse_jacobian(grad(fun), sparsity=sparsity)
