"""Each factorization, solve, transform, sort and scatter, against SciPy and finite differences.

The sizes reach each way that an op runs: unrolled, as loops, and in a native routine.
"""

import re
from typing import NamedTuple

import numpy as np
import pytest
import scipy.linalg
from derivative_checks import STEP, Subject, assert_close, check, differentiate, flatten

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad._primitives import fourier, indexing, linalg, sorting


class Case(NamedTuple):
    function: object
    #: For one element of the batch.
    reference: object
    #: The shapes of the arguments, given the size.
    shapes: object
    takes: str = "rc"


def adjoint(a):
    return a.conj().mT


def namespace(a):
    """Traced constants stay in the IR, where NumPy's would become arguments."""
    return np if type(a) is np.ndarray else jnp


def regular(a):
    return a / 2 + a.shape[-1] ** 0.5 * 2 * namespace(a).eye(*a.shape[-2:], dtype=a.dtype)


def hermitian(a):
    return np.tril(a, -1) + adjoint(np.tril(a, -1)) + np.diag(np.diag(a).real)


def spread(a):
    """Its eigenvalues and singular values lie apart."""
    xp = namespace(a)
    return a / 4 + (xp.eye(*a.shape[-2:]) * (xp.arange(a.shape[-1]) + 1)).astype(a.dtype)


def weighted(left, right):
    """Tells the vectors, but not their phases."""
    return (left * np.cos(np.arange(left.shape[-1]))) @ right


def eigenpairs(values, vectors):
    return values, weighted(vectors, adjoint(vectors))


def singular_triples(u, s, vh):
    return s, weighted(u, vh), weighted(u, adjoint(u))


def solve(a, b, transposed):
    factors, _, rows = linalg.lu(a)
    return [linalg.solve(a, b, factors, rows, transposed)]


def tridiagonal(below, diagonal, above):
    return np.diag(below[1:], -1) + np.diag(diagonal) + np.diag(above[:-1], 1)


def swapping(diagonals):
    """Rows are exchanged, and yet the matrix is well conditioned."""
    below, diagonal, above = diagonals
    is_odd = np.arange(diagonal.shape[-1]) % 2
    return below / 4 + 4 * is_odd, diagonal / 4 + 1, above / 4 - 4 * (1 - is_odd)


def scattered(how):
    def bins(x):
        return np.arange(x.shape[-1]) ** 2 % 3

    def function(x, updates):
        sources = (*range(x.ndim - 1), (x.ndim - 1,))
        return [indexing.scatter(how, x, updates, [bins(updates)], sources)]

    def reference(x, updates):
        x = x.copy()
        for i, update in zip(bins(updates), updates, strict=True):
            others = {"add": np.add, "multiply": np.multiply, "min": min, "max": max}
            x[i] = update if how == "set" else others[how](x[i], update)
        return [x]

    return Case(
        function, reference, lambda n: [(4,), (n + 3,)], "r" if how in ("min", "max") else "rc"
    )


def rectangular(function, reference):
    shapes = {"square": (0, 0), "tall": (2, 0), "wide": (0, 1)}
    return {
        name: Case(function, reference, lambda n, more=more: [(n + more[0], n + more[1])])
        for name, more in shapes.items()
    }


def system(n):
    return [(n, n), (n, 2)]


CASES = {
    "cholesky": Case(
        lambda a: [linalg.cholesky(regular(a))],
        lambda a: [scipy.linalg.cholesky(hermitian(regular(a)), lower=True)],
        lambda n: [(n, n)],
    ),
    "eigh": Case(
        lambda a: eigenpairs(*linalg.eigh(spread(a))),
        lambda a: eigenpairs(*scipy.linalg.eigh(hermitian(spread(a)))),
        lambda n: [(n, n)],
    ),
    "solve": Case(
        lambda a, b: solve(regular(a)[..., ::-1], b, False),
        lambda a, b: [scipy.linalg.solve(regular(a)[..., ::-1], b)],
        system,
    ),
    "solve_transposed": Case(
        lambda a, b: solve(jnp.roll(regular(a), 1, -1), b, True),
        lambda a, b: [scipy.linalg.solve(np.roll(regular(a), 1, -1).T, b)],
        lambda n: [(n, n), (n, 1)],
    ),
    "lower": Case(
        lambda a, b: [linalg.triangular_solve(regular(a), b, True)],
        lambda a, b: [scipy.linalg.solve_triangular(regular(a), b, lower=True)],
        system,
    ),
    "upper_transposed_unit": Case(
        lambda a, b: [linalg.triangular_solve(a / 4, b, False, True, True)],
        lambda a, b: [scipy.linalg.solve_triangular(a / 4, b, "T", unit_diagonal=True)],
        system,
    ),
    "tridiagonal": Case(
        lambda *args: [linalg.tridiagonal_solve(*swapping(args[:3]), args[3])],
        lambda *args: [scipy.linalg.solve(tridiagonal(*swapping(args[:3])), args[3])],
        lambda n: [(n,), (n,), (n,), (n, 2)],
    ),
    "fft": Case(
        lambda x: [fourier.fft(x, 1), fourier.fft(x, 2, inverse=True)],
        lambda x: [scipy.fft.fft(x), scipy.fft.ifft2(x, norm="forward")],
        lambda n: [(n + 1, 2 * n)],
        "c",
    ),
    "rfft": Case(
        lambda x, y: [fourier.fft(x, 1), fourier.fft(y, 2)],
        lambda x, y: [scipy.fft.rfft(x), scipy.fft.rfft2(y)],
        lambda n: [(2 * n + 1,), (3, 2 * n)],
        "r",
    ),
    "irfft": Case(
        lambda x: [fourier.irfft(x, 2 - odd, 2 * x.shape[-1] - 2 + odd) for odd in (0, 1)],
        lambda x: [
            scipy.fft.irfft2(x, norm="forward"),
            scipy.fft.irfft(x, 2 * x.shape[-1] - 1, norm="forward"),
        ],
        lambda n: [(3, n + 1)],
        "c",
    ),
    "sort": Case(
        lambda x, y: [
            jnp.take_along_axis(y, sorting.argsort([jnp.round(x), y]), -1),
            jnp.take_along_axis(x, sorting.argsort([x], descending=True, first=2), -1),
        ],
        lambda x, y: [y[np.lexsort([y, np.round(x)])], np.sort(x)[:-3:-1]],
        lambda n: [(n + 2,), (n + 2,)],
        "r",
    ),
    **{f"scatter_{how}": scattered(how) for how in ("set", "add", "multiply", "min", "max")},
}
for op, shapes in {
    "lu": rectangular(
        lambda a: linalg.lu(jnp.roll(regular(a), 1, -2))[:2],
        lambda a: scipy.linalg.lu_factor(np.roll(regular(a), 1, -2)),
    ),
    "qr": rectangular(
        lambda a: linalg.qr(regular(a), False),
        lambda a: scipy.linalg.qr(regular(a), mode="economic"),
    ),
    "svd": rectangular(
        lambda a: singular_triples(*linalg.svd(spread(a), False)),
        lambda a: singular_triples(*scipy.linalg.svd(spread(a), full_matrices=False)),
    ),
}.items():
    CASES |= {f"{op}_{name}": case for name, case in shapes.items()}

KINDS = [(name, kind) for name, case in CASES.items() for kind in case.takes]


def draw(random, shape, is_complex):
    real, imaginary = random.uniform(-1, 1, (2, *shape))
    return real + 1j * imaginary if is_complex else real


def draw_arguments(case, kind, n, batch):
    random = np.random.default_rng([n, len(batch)])
    return [draw(random, batch + shape, kind == "c") for shape in case.shapes(n)]


def expected(case, args, batch):
    rows = [case.reference(*(x[index] for x in args)) for index in np.ndindex(batch)]
    return [np.reshape(each, batch + each[0].shape) for each in zip(*rows, strict=True)]


@pytest.mark.parametrize(("name", "kind"), KINDS)
def test_on_stock_mlir(name, kind):
    """Real numbers take loops over a dynamic batch. Complex ones are small enough to unroll."""
    case, (n, batch) = CASES[name], (2, ()) if kind == "c" else (7, (2,))
    args = draw_arguments(case, kind, n, batch)
    function = ad.jit(lambda *args: case.function(*args), dynamic_axes=0 if batch else None)
    lowered = function.lower(*args)
    assert not lowered._traced.captures
    text = re.sub(r"func\.func @\w+", "func.func @f", lowered._traced.module.text)
    subject = Subject("f", args)
    assert check(text, [subject]) == []
    assert_close(name, subject.results, expected(case, args, batch), 1e-12)


def check_back_end(case, args, batch, **options):
    random = np.random.default_rng(0)

    def floats(*args):
        return [y for y in case.function(*args) if y.dtype.kind in "fc"]

    def pull_back(args, cotangents):
        return ad.vjp(floats, *args)[1](cotangents)

    @ad.jit(**options)
    def everything(args, tangents, cotangents):
        second = ad.jvp(lambda *args: pull_back(args, cotangents), args, tangents)
        return case.function(*args), ad.jvp(floats, args, tangents)[1], *second

    wanted = expected(case, args, batch)
    tangents = [draw(random, x.shape, x.dtype.kind == "c") for x in args]
    cotangents = [draw(random, y.shape, y.dtype.kind == "c") for y in wanted if y.dtype.kind != "i"]
    (values, jvp, vjp, hessian), *samples = (
        everything(
            [x + k * STEP * v for x, v in zip(args, tangents, strict=True)], tangents, cotangents
        )
        for k in (0, -2, -1, 1, 2)
    )
    assert_close("value", values, wanted, 1e-12)
    primals = [[y for y in sample[0] if y.dtype.kind != "i"] for sample in samples]
    assert_close("JVP", jvp, differentiate(primals), 1e-7)
    forward, reverse = flatten(jvp) * flatten(cotangents), flatten(tangents) * flatten(vjp)
    assert abs(forward.sum().real - reverse.sum().real) <= 1e-11 * np.abs(forward).sum()
    assert_close("Hessian", hessian, differentiate([sample[2] for sample in samples]), 1e-7)


@pytest.mark.parametrize(("name", "kind"), KINDS)
@pytest.mark.parametrize(("n", "batch"), [(3, (11,)), (6, ()), (19, (2, 2))])
def test_on_the_back_end(name, kind, n, batch):
    check_back_end(CASES[name], draw_arguments(CASES[name], kind, n, batch), batch)


@pytest.mark.parametrize(("name", "kind"), KINDS)
@pytest.mark.parametrize("n", [1, 9])
def test_single_precision_and_eager_calls(name, kind, n):
    """An eager kernel has dynamic sizes."""
    case, batch = CASES[name], (3,)
    args = draw_arguments(case, kind, n, batch)
    narrow = [x.astype("complex64" if kind == "c" else "float32") for x in args]
    assert_close(name, case.function(*map(jnp.asarray, args)), expected(case, args, batch), 1e-12)
    assert_close(name, ad.jit(case.function)(*narrow), expected(case, args, batch), 3e-5)


@pytest.mark.parametrize(
    "name", ["cholesky", "lower", "solve", "solve_transposed", "lu_tall", "lu_wide"]
)
@pytest.mark.parametrize("kind", "rc")
def test_matrices_that_threads_share(name, kind, three_threads):
    case = CASES[name]
    args = draw_arguments(case, kind, 333, ())
    args[1:] = [np.tile(b, 50) for b in args[1:]]
    assert_close(name, ad.jit(case.function)(*args), expected(case, args, ()), 1e-12)
