"""Jacobians and Hessians as SciPy's sparse arrays."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mlir_ad._core import containers as tree, options
from mlir_ad._core.array import to_operand, type_of
from mlir_ad._core.compilation import make_program, source_of
from mlir_ad._core.dispatch import innermost_trace
from mlir_ad._core.staging import label_of, stage
from mlir_ad._derived import sparsity as patterns
from mlir_ad._ir.function import link
from mlir_ad._ir.types import ArrayType, is_inexact
from mlir_ad._lax import control
from mlir_ad._numpy.creation import arange, zeros
from mlir_ad._numpy.dtypes import astype, finfo
from mlir_ad._numpy.joining import concatenate
from mlir_ad._numpy.shaping import ravel
from mlir_ad._transforms.batching import vmap
from mlir_ad._transforms.derivatives import check_kinds, grad, jvp, require_callable, vjp
from mlir_ad._transforms.external import eval_shape
from mlir_ad._transforms.jit import jit

if TYPE_CHECKING:
    from scipy.sparse import csr_array

#: The elements of the seeds in one batch of sweeps, which bounds its memory.
_BATCH_ELEMENTS = 1 << 22
#: The plans that one function keeps. Each holds a pattern and machine code.
_MAX_PLANS = 16
#: A row is suspect if its product with a vector is off by this many rounding errors.
_SUSPECT_ERRORS = 64
#: The suspect rows that one call computes in full.
_MAX_SUSPECTS = 8

_caches: weakref.WeakSet[Any] = weakref.WeakSet()


def clear_plans() -> None:
    for cache in [*_caches]:
        cache.cache_clear()


class _Plan:
    """The pattern and the compiled sweeps, for one type of arguments."""

    def __init__(self, fun: Callable[..., Any], x: Any, args: Sequence[Any], sparsity: Any) -> None:
        leaves, structure = tree.flatten(args)
        operands, x_shape = [x.ravel(), *leaves], x.shape

        def flat_function(x_flat: Any, *leaves: Any) -> Any:
            y = fun(x_flat.reshape(x_shape), *tree.unflatten(structure, leaves))
            if not tree.structure(y).is_leaf():
                raise TypeError(f"a sparse Jacobian needs {label_of(fun)} to return one array")
            return ravel(y)

        self._function, self._dtype = jit(flat_function), x.dtype
        self._output = eval_shape(self._function, *operands)
        check_kinds("sparse_jacobian", "outputs", [ArrayType((), self._output.dtype)], "f")
        shape = self._output.shape[0], x.size
        if sparsity is None:
            self.pattern = patterns.detect_pattern(
                self._probe(self._push, operands), self._probe(self._pull, operands), shape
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
        self._compiled_push, self._compiled_pull = jit(self._push), jit(self._pull)

    def _push(self, seed: Any, x: Any, *leaves: Any) -> Any:
        return jvp(lambda x: self._function(x, *leaves), (x,), (seed,))[1]

    def _pull(self, seed: Any, x: Any, *leaves: Any) -> Any:
        return vjp(lambda x: self._function(x, *leaves), x)[1](seed)[0]

    def require_complete(self, jacobian: csr_array, x: Any, *leaves: Any) -> None:
        """An entry that the pattern misses would be added to another of its color.

        One JVP shows the rows where that may be so. It cannot tell a missed entry from a
        cancellation inside the function, so a VJP of the row decides.
        """
        direction, operands = self._direction, (x.ravel(), *leaves)
        wanted = np.asarray(self._compiled_push(direction, *operands), np.float64)
        rounding = _SUSPECT_ERRORS * max(float(finfo(y.dtype).eps) for y in (x, self._output))
        with np.errstate(all="ignore"):
            error = abs(jacobian @ direction.astype(np.float64) - wanted)
            scale = abs(jacobian) @ direction.astype(np.float64)
            suspects = np.flatnonzero(~(error <= rounding * scale))
            suspects = suspects[np.argsort(-error[suspects] / scale[suspects])]
        for row in suspects[:_MAX_SUSPECTS]:
            seed = (np.arange(len(wanted)) == row).astype(self._output.dtype)
            sizes = abs(np.asarray(self._compiled_pull(seed, *operands), np.float64))
            noise = rounding * sizes[np.isfinite(sizes)].max(initial=0)
            sizes[jacobian.indices[jacobian.indptr[row] : jacobian.indptr[row + 1]]] = 0
            if (missed := np.flatnonzero(sizes > noise)).size:
                raise ValueError(
                    f"sparsity misses entry ({row}, {missed[0]}) of the Jacobian, which is not 0. "
                    "Add it, or leave sparsity out to have the pattern found."
                )

    @functools.cached_property
    def _direction(self) -> np.ndarray:
        return np.random.default_rng(0).uniform(1, 2, self.pattern.shape[1]).astype(self._dtype)

    def _probe(self, sweep: Callable[..., Any], operands: Sequence[Any]) -> patterns.Probe:
        dtype = self._dtype if sweep == self._push else self._output.dtype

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
                return sweep(astype(color == colors, dtype), x.ravel(), *leaves)

            batch_size = max(_BATCH_ELEMENTS // max(self.pattern.shape), 1)
            if count <= batch_size:
                return vmap(sweep_color)(arange(count))
            return control.map(sweep_color, arange(count), batch_size=batch_size)

        sweeps = [
            (self._push, plan.column_colors, plan.jvp_count, x.dtype),
            (self._pull, plan.row_colors, plan.vjp_count, self._output.dtype),
        ]
        compressed = [ravel(sweep_colors(*each)) for each in sweeps if each[2]]
        return concatenate([zeros(0, x.dtype), *compressed])[plan.sources]


def sparse_jacobian(
    fun: Callable[..., Any], *, sparsity: Any = None, check_sparsity: bool = True
) -> Callable[..., csr_array]:
    """Makes a function of `(x, *args)` that gives the Jacobian in `x` as SciPy's `csr_array`.

    `x` and the output are arrays, and count as flattened. `fun` is traced as by `jit`. The pattern
    holds for all float arguments. It is found once for each shape, and each value of the integer
    and boolean arguments. The patterns of the latest calls are kept.

    Args:
        sparsity: A dense or sparse matrix that is nonzero wherever the Jacobian can be. It saves
            the search.
        check_sparsity: Raises `ValueError` where `sparsity` misses an entry. It costs one more JVP
            in each call.
    """
    require_callable(fun, "sparse_jacobian")

    @functools.lru_cache(maxsize=_MAX_PLANS)
    def slot_for(key: Any) -> list[_Plan]:
        return []

    _caches.add(slot_for)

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
            *(a.tobytes() for a in leaves if sparsity is None and not is_inexact(a.dtype)),
        )
        if not (slot := slot_for(key)):
            slot.append(_Plan(fun, x, args, sparsity))
        plan, pattern = slot[0], slot[0].pattern
        entries = np.asarray(plan.entries(x, *leaves))
        result = csr_array((entries, pattern.indices.copy(), pattern.indptr.copy()), pattern.shape)
        if sparsity is not None and check_sparsity:
            plan.require_complete(result, x, *leaves)
        return result

    return evaluate


def sparse_hessian(
    fun: Callable[..., Any], *, sparsity: Any = None, check_sparsity: bool = True
) -> Callable[..., csr_array]:
    """The `sparse_jacobian` of the gradient of a scalar function."""
    return sparse_jacobian(grad(fun), sparsity=sparsity, check_sparsity=check_sparsity)
