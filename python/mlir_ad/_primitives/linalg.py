"""The factorizations and solves of the `ad` dialect, with its conventions.

Each takes stacks of one batch shape and dtype: float32, float64, complex64 or complex128.
"""

from collections.abc import Sequence
from typing import Any

from mlir_ad._core.dispatch import Primitive, bind
from mlir_ad._ir.builder import Builder, Value, names
from mlir_ad._ir.function import signature
from mlir_ad._ir.sizes import Shape, is_at_least, same_size, smaller
from mlir_ad._ir.types import INT32, ArrayType, real_dtype

#: Up to this side the compiler takes Jacobi's method for a static size, and LAPACK for a dynamic
#: one. Their signs differ, so an eager call compiles for its size, as `jit` does.
_LARGEST_JACOBI = 8


def _result_types(name: str, a: ArrayType, is_full: bool) -> list[ArrayType]:
    *batch, m, n = a.shape
    rank, real = smaller(m, n), real_dtype(a.dtype)
    left, right = (m, n) if is_full else (rank, rank)
    cores: dict[str, list[tuple[Shape, Any]]] = {
        "cholesky": [((m, n), a.dtype)],
        "lu": [((m, n), a.dtype), ((rank,), INT32), ((m,), INT32)],
        "qr": [((m, left), a.dtype), ((left, n), a.dtype)],
        "eigh": [((m,), real), ((m, n), a.dtype)],
        "svd": [((m, left), a.dtype), ((rank,), real), ((right, n), a.dtype)],
    }
    return [ArrayType((*batch, *core), dtype) for core, dtype in cores[name]]


def emit_algorithm(
    b: Builder, text: str, operands: Sequence[Value], results: Sequence[ArrayType]
) -> list[Value]:
    return b.multi_op(f"ad.{text} : {signature([x.type for x in operands], results)}", results)


def _emit_factorization(
    b: Builder, operands: Sequence[Value], _: Shape, name: str, is_full: bool
) -> list[Value]:
    (a,) = operands
    text = f"{name} {'full ' * is_full}{a.name}"
    return emit_algorithm(b, text, operands, _result_types(name, a.type, is_full))


def _factorize(name: str, a: Any, is_full: bool = False) -> list[Any]:
    is_small = all(is_at_least(_LARGEST_JACOBI, size) for size in a.shape[-2:])
    takes_any_size = not (name in ("eigh", "svd") and is_small)
    return bind(Primitive(name, _emit_factorization, (name, is_full), (), takes_any_size), a)


def cholesky(a: Any) -> Any:
    """The lower factor, from the lower triangle."""
    return _factorize("cholesky", a)[0]


def lu(a: Any) -> list[Any]:
    """The factors in one matrix, LAPACK's pivots counted from 0, and the permutation of rows."""
    return _factorize("lu", a)


def qr(a: Any, full_matrices: bool) -> list[Any]:
    return _factorize("qr", a, full_matrices and not is_at_least(a.shape[-1], a.shape[-2]))


def eigh(a: Any) -> list[Any]:
    """The values and the vectors, from the lower triangle."""
    return _factorize("eigh", a)


def svd(a: Any, full_matrices: bool) -> list[Any]:
    return _factorize("svd", a, full_matrices and not same_size(*a.shape[-2:]))


def _emit_solve(
    b: Builder, operands: Sequence[Value], _: Shape, name: str, words: tuple[str, ...]
) -> list[Value]:
    count = 2 if name == "solve" else len(operands)
    factors = f" with {names(operands[count:])}" if operands[count:] else ""
    text = f"{name} {' '.join(words)} {names(operands[:count])}{factors}"
    return emit_algorithm(b, text, operands, [operands[count - 1].type._replace(weak=False)])


def _solve(name: str, operands: Sequence[Any], **options: bool) -> Any:
    words = tuple(word for word, holds in options.items() if holds)
    return bind(Primitive(name, _emit_solve, (name, words)), *operands)[0]


def solve(a: Any, b: Any, factors: Any, permutation: Any, transposed: bool = False) -> Any:
    """The factors and the permutation must be those of `lu(a)`."""
    return _solve("solve", [a, b, factors, permutation], transposed=transposed)


def triangular_solve(
    a: Any, b: Any, lower: bool, transposed: bool = False, unit_diagonal: bool = False
) -> Any:
    """Solves `a @ x = b`, or `a.mT @ x = b` with no conjugate."""
    options = {"upper": not lower, "unit_diagonal": unit_diagonal, "transposed": transposed}
    return _solve("triangular_solve", [a, b], **options)


def tridiagonal_solve(below: Any, diagonal: Any, above: Any, b: Any) -> Any:
    return _solve("tridiagonal_solve", [below, diagonal, above, b])
