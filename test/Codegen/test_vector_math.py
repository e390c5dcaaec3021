"""Our own elementary functions, against NumPy's in a wider type."""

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
]
TYPES = {"f32": np.float32, "f64": np.float64}
CPUS = ["", "x86-64-v3"] if platform.machine() == "x86_64" else [""]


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
    patterns = np.frombuffer(rng.bytes(count * info.bits // 8), dtype)
    return np.concatenate([*(part.astype(dtype) for part in parts), patterns])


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
    exact = (
        np.vectorize(math.erf)(x) if name == "erf" else getattr(np, name)(x.astype(np.longdouble))
    )
    function = compiled(name, element)
    with ad.config.override(cpu=cpu):
        got = function(x)
    assert_within_four_ulp(got, exact)
    with ad.config.override(optimize=False):
        np.testing.assert_array_equal(function(x), got, "scalar code must give the same bits")


@pytest.mark.parametrize("element", TYPES)
def test_power(element):
    rng = np.random.default_rng(1)
    special = [0, 0.5, 1, 2, 3, 2.5, 1e30, np.inf, np.nan]
    grid = np.meshgrid(*[[*special, *np.negative(special)]] * 2)
    x, y = (
        np.concatenate(
            [part.ravel(), rng.uniform(-scale, scale, 50_000), rng.integers(-30, 30, 5000)]
        ).astype(TYPES[element])
        for part, scale in zip(grid, (5, 90), strict=True)
    )
    assert_within_four_ulp(compiled("powf", element, 2)(x, y), np.power(x.astype(np.longdouble), y))


@pytest.mark.parametrize("element", TYPES)
def test_familiar_values_are_exact(element):
    def at(name, *values):
        return compiled(name, element)(np.array(values, TYPES[element])).tolist()

    assert at("exp", 0) == at("cos", 0) == at("cosh", 0) == at("tanh", 50) == at("erf", 50) == [1]
    assert at("log", 1) == [0]
    assert at("exp2", -3, 10) == [0.125, 1024]
    assert at("log2", 0.125, 1024) == [-3, 10]
    assert at("log10", *(10.0**n for n in range(11))) == list(range(11))
