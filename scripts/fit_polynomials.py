"""Writes lib/AD/Codegen/Lower/Polynomials.h to standard output. Needs mpmath.

With `--python` it writes python/mlir_ad/_ir/polynomials.py. Format either afterwards.
"""

import sys
from collections.abc import Callable, Iterable

from mpmath import (
    asin,
    atan,
    atanh,
    bernoulli,
    chebyfit,
    cos,
    digamma,
    erf,
    erfc,
    erfinv,
    exp,
    expm1,
    findroot,
    log,
    log1p,
    loggamma,
    mp,
    mpf,
    pi,
    sin,
    sinh,
    sqrt,
    tan,
    taylor,
    zeta,
)

mp.dps = 100
Function = Callable[[mpf], mpf]


def of_square(function: Function) -> Function:
    return lambda z: function(sqrt(z))


def scaled_tail(t: mpf) -> mpf:
    x = 2.5 * (1 + t) / (1 - t)
    return log(erfc(x)) + x * x


def scaled_erfc(pivot: int) -> Function:
    def function(t: mpf) -> mpf:
        x = pivot * (1 + t) / (1 - t)
        return ((1 + 2 * x) * exp(x * x) * erfc(x) - 1) * (x + pivot) / x

    return function


def odd_excess(function: Function) -> Function:
    return of_square(lambda x: (function(x) - x) / x**3)


HALF_LN2 = log(2) / 2 * mpf("1.001")
TINY = mpf(10) ** -25
QUARTER = (pi / 4 * mpf("1.02")) ** 2
# Name, meaning, function, interval, and the degrees for f32 and f64.
FITS: list[tuple[str, str, Function, list[mpf], int | None, int | None]] = [
    (
        "expm1",
        "(exp(r) - 1 - r) / r^2",
        lambda r: (expm1(r) - r) / r**2,
        [-HALF_LN2, HALF_LN2 + TINY],
        4,
        10,
    ),
    (
        "log1p",
        "(log(1 + m) - m) / m^2",
        lambda m: (log1p(m) - m) / m**2,
        [sqrt(0.5) - 1, sqrt(2) - 1],
        8,
        None,
    ),
    (
        "atanh",
        "(2 atanh(s) / s - 2) / s^2, in s^2",
        of_square(lambda s: (log((1 + s) / (1 - s)) / s - 2) / s**2),
        [0, (3 - 2 * sqrt(2)) ** 2],
        None,
        6,
    ),
    (
        "sinh",
        "(sinh(x) - x) / x^3, in x^2",
        of_square(lambda x: (sinh(x) - x) / x**3),
        [0, 1],
        3,
        6,
    ),
    (
        "sin",
        "(sin(r) - r) / r^3, in r^2",
        of_square(lambda r: (sin(r) - r) / r**3),
        [0, QUARTER],
        2,
        5,
    ),
    (
        "cos",
        "(cos(r) - 1) / r^2, in r^2",
        of_square(lambda r: (cos(r) - 1) / r**2),
        [0, QUARTER],
        3,
        6,
    ),
    ("erf", "erf(x) / x - 1, in x^2", of_square(lambda x: erf(x) / x - 1), [0, 1], 6, 12),
    ("logErfc", "log(erfc(x)), in x - 2", lambda t: log(erfc(t + 2)), [-1, 2], 9, None),
    (
        "scaledLogErfc",
        "log(erfc(x)) + x^2, in (x - 2.5) / (x + 2.5)",
        scaled_tail,
        [mpf(-3) / 7, mpf(7) / 17],
        None,
        22,
    ),
    (
        "scaledErfc",
        "((1 + 2x) exp(x^2) erfc(x) - 1) (x + 2) / x, in (x - 2) / (x + 2)",
        scaled_erfc(2),
        [-1, mpf(81) / 121],
        10,
        None,
    ),
    (
        "scaledErfc",
        "The same, with 4 in the place of 2 beside x",
        scaled_erfc(4),
        [-1, mpf(233) / 313],
        None,
        22,
    ),
    (
        "atanhTail",
        "(2 atanh(s) - 2s - 2s^3 / 3) / s^5, in s^2",
        of_square(lambda s: 2 * (atanh(s) - s - s**3 / 3) / s**5),
        [0, (3 - 2 * sqrt(2)) ** 2],
        None,
        7,
    ),
    ("tan", "(tan(r) - r) / r^3, in r^2", odd_excess(tan), [0, QUARTER], 6, 14),
    ("asin", "(asin(x) - x) / x^3, in x^2", odd_excess(asin), [0, 0.25], 5, 12),
    ("atan", "(atan(x) - x) / x^3, in x^2", odd_excess(atan), [0, 1], 8, 20),
]


def fit_erf_inverse(reach: float, degree: int) -> tuple[list[float], list[mpf]]:
    """For w up to `reach`, which is that of the last float below 1."""
    pivot = 10
    stretch = round(128 * (1 + 2 * pivot / reach) - 0.5) / 128

    def excess(t: mpf) -> mpf:
        w = pivot * (1 + t) / (stretch - t)
        x = sqrt(-expm1(-w))
        return (erfinv(x) / x - sqrt(pi) / 2) / w

    return [stretch, pivot], chebyfit(excess, [TINY - 1, 1], degree + 1)[::-1]


def write_python() -> None:
    def define(name: str, values: Iterable[mpf]) -> None:
        print(f"{name} = {[*map(float, values)]}")

    print('"""Written by scripts/fit_polynomials.py. The constant comes first."""\n')
    print("# (erfinv(x) / x - sqrt(pi) / 2) / w, with w = -log(1 - x^2), in (a w - b) / (w + b).")
    print("# The map holds a and b.")
    for bits, reach, degree in (32, 16, 13), (64, 36.1, 36):
        mapping, fit = fit_erf_inverse(reach, degree)
        define(f"ERF_INVERSE_MAP_F{bits}", mapping)
        define(f"ERF_INVERSE_F{bits}", fit)
    root = findroot(digamma, 1.5)
    print("# The positive root of digamma, as a float and the rest.")
    define("DIGAMMA_ROOT", [root, root - float(root)])
    print("# The Taylor series of (digamma(1 + root + d) - digamma(1 + root)) / d, in d.")
    define("DIGAMMA", ((-1) ** k * zeta(k + 2, 1 + root) for k in range(27)))
    print("# The Taylor series of log(gamma(x)) about the float that is nearest to the root.")
    define("LOG_GAMMA", taylor(loggamma, float(root), 24))
    print("# B(2), B(4), and so on.")
    define("BERNOULLI", (bernoulli(2 * k) for k in range(1, 11)))


def write_header() -> None:
    print("// Written by scripts/fit_polynomials.py. The highest power comes first.\n")
    print("#ifndef AD_CODEGEN_LOWER_POLYNOMIALS_H\n#define AD_CODEGEN_LOWER_POLYNOMIALS_H\n")
    print("namespace mlir::ad::codegen::polynomials {\n")
    for name, meaning, function, interval, *degrees in FITS:
        print(f"// {meaning}")
        for bits, degree in zip((32, 64), degrees, strict=True):
            if degree is not None:
                fit = chebyfit(function, interval, degree + 1)
                digits = ", ".join(f"{float(c):.{9 if bits == 32 else 17}g}" for c in fit)
                print(f"constexpr double {name}F{bits}[] = {{{digits}}};")
    print(
        "\n} // namespace mlir::ad::codegen::polynomials\n\n"
        "#endif // AD_CODEGEN_LOWER_POLYNOMIALS_H"
    )


if __name__ == "__main__":
    write_python() if sys.argv[1:] == ["--python"] else write_header()
