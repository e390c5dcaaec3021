"""Our own elementary functions, against NumPy's in a wider type."""

import ctypes
import math
import platform

import numpy as np
import pytest

import mlir_ad as ad

UNARY = [
    "exp",
    "exp2",
    "expm1",
    "tanh",
    "sinh",
    "cosh",
    "log",
    "log2",
    "log10",
    "log1p",
    "sin",
    "cos",
    "erf",
    "erfc",
    "tan",
    "asin",
    "acos",
    "atan",
    "asinh",
    "acosh",
    "atanh",
    "cbrt",
]
TYPES = {"f32": np.float32, "f64": np.float64}
CPUS = ["", "x86-64-v3"] if platform.machine() == "x86_64" else [""]


class LongDouble(ctypes.c_longdouble):
    """ctypes rounds the plain type to a Python float, but leaves a subclass as it is."""


def compiled(name, element, arity=1):
    type = f"tensor<?x{element}>"
    names = ["%x", "%y"][:arity]
    return ad.parse(f"""
      func.func @f({", ".join(f"{n}: {type}" for n in names)}) -> {type} {{
        %z = math.{name} {", ".join(names)} : {type}
        return %z : {type}
      }}""").f


def samples(dtype, count=40_000):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    special = [0, 1, 2, 10, 0.5, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal]
    limits = [math.log(x) for x in (info.max, info.tiny, info.smallest_subnormal)]
    parts = [np.array(special), -np.array(special), np.arange(3000) * (np.pi / 2)]
    parts += [
        rng.uniform(-scale, scale, count) for scale in (1e-3, 1.2, 7, 30, 160, 1100, 2e4, 2e9)
    ]
    parts += [limit + rng.uniform(-1, 1, 2000) for limit in limits]
    parts += [
        side - side * 2 ** rng.uniform(-54, 0, 2000) * sign for side in (1, -1) for sign in (1, -1)
    ]
    patterns = np.frombuffer(rng.bytes(count * info.bits // 8), dtype)
    return np.concatenate([*(part.astype(dtype) for part in parts), patterns])


def exactly(name, x):
    wide = x.astype(np.longdouble)
    if name not in ("erf", "erfc"):
        return getattr(np, name)(wide)
    function = getattr(ctypes.CDLL("libm.so.6"), f"{name}l")
    function.argtypes, function.restype = [LongDouble], LongDouble
    results = (function(LongDouble.from_buffer(wide, i * wide.itemsize)) for i in range(len(x)))
    return np.frombuffer(b"".join(map(bytes, results)), np.longdouble)


def assert_within_four_ulp(got, exact):
    want = exact.astype(got.dtype)
    finite = np.isfinite(want)
    np.testing.assert_array_equal(got[~finite], want[~finite])
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))
    below = np.nextafter(np.abs(want[finite]), 0)
    assert np.max(np.abs(got[finite] - exact[finite]) / np.spacing(below)) <= 4


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("element", TYPES)
@pytest.mark.parametrize("name", UNARY)
def test_unary_function(name, element, cpu):
    x = samples(TYPES[element])
    exact = exactly(name, x)
    function = compiled(name, element)
    with ad.config.override(cpu=cpu):
        got = function(x)
    assert_within_four_ulp(got, exact)
    with ad.config.override(optimize=False):
        np.testing.assert_array_equal(function(x), got, "scalar code must give the same bits")


def pairs(dtype):
    rng = np.random.default_rng(1)
    special = [
        0,
        0.5,
        1,
        2,
        3,
        2.5,
        1e30,
        np.finfo(dtype).max,
        np.finfo(dtype).smallest_subnormal,
        np.inf,
        np.nan,
    ]
    grid = np.meshgrid(*[[*special, *np.negative(special)]] * 2)
    x, y = (
        np.concatenate(
            [part.ravel(), rng.uniform(-scale, scale, 50_000), rng.integers(-30, 30, 5000)]
        ).astype(dtype)
        for part, scale in zip(grid, (5, 90), strict=True)
    )
    # Bases of every size, with exponents that take their powers through the whole range.
    bases, reach = samples(dtype, 10_000), -1.02 * math.log(np.finfo(dtype).smallest_subnormal)
    exponents = rng.uniform(-reach, reach, len(bases)).astype(dtype) / np.log(abs(bases))
    return np.concatenate([x, abs(bases), bases]), np.concatenate(
        [y, exponents, rng.permutation(bases)]
    )


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("element", TYPES)
@pytest.mark.parametrize(("name", "reference"), [("powf", np.power), ("atan2", np.arctan2)])
def test_binary_function(name, reference, element, cpu):
    x, y = pairs(TYPES[element])
    function = compiled(name, element, 2)
    with ad.config.override(cpu=cpu):
        got = function(x, y)
    assert_within_four_ulp(got, reference(x.astype(np.longdouble), y))
    with ad.config.override(optimize=False):
        np.testing.assert_array_equal(function(x, y), got, "scalar code must give the same bits")


@pytest.mark.parametrize("element", TYPES)
def test_whole_powers_are_exact(element):
    limit = 2 ** (np.finfo(TYPES[element]).nmant + 1)
    cases = [(x, n, x**n) for x in range(2, 3000) for n in range(1, 54) if x**n < limit]
    x, n, power = np.array(cases, TYPES[element]).T
    np.testing.assert_array_equal(compiled("powf", element, 2)(x, n), power)
    np.testing.assert_array_equal(compiled("cbrt", element)(power[n == 3]), x[n == 3])


@pytest.mark.parametrize("element", TYPES)
def test_familiar_values_are_exact(element):
    def at(name, *values):
        return compiled(name, element)(np.array(values, TYPES[element])).tolist()

    assert at("exp", 0) == at("cos", 0) == at("cosh", 0) == at("tanh", 50) == at("erf", 50) == [1]
    assert at("log", 1) == at("acos", 1) == at("acosh", 1) == [0]
    assert at("erfc", 0, -50, 50) == [1, 2, 0]
    assert at("acos", -1, 0) == [TYPES[element](np.pi), *at("asin", 1)]
    assert at("atan", 1, np.inf) == TYPES[element]([np.pi / 4, np.pi / 2]).tolist()
    assert at("exp2", -3, 10) == [0.125, 1024]
    assert at("log2", 0.125, 1024) == [-3, 10]
    assert at("log10", *(10.0**n for n in range(11))) == list(range(11))
