"""Masked loads and stores: every small width, offset and edge, against NumPy and guard pages.

LLVM's code for a mask depends on the target, the dtype, and just which lanes are known to be off.
Random programs meet too few of those combinations, so this enumerates them, in a seeded order.
MLIR_AD_EDGE_CASES=first:last runs another part of that order, and `0:` all of it.
"""

import itertools
import os
import platform
import random
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

import mlir_ad as ad
import mlir_ad.numpy as jnp
from mlir_ad import lax

DRIVER = Path(__file__).with_name("Inputs") / "guarded.c"
CASES_PER_TEST = 60
FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64, np.complex64]
DTYPES = [np.bool_, np.int8, np.int16, np.int32, np.int64, *FLOATS]
# Up to one more than four AVX2 registers of f32, and around four AVX-512 ones.
WIDTHS = [*range(1, 34), 47, 63, 65]
EDGES = range(5)
ROWS = 3


def pad(xp, x, before, after):
    return xp.pad(x, ((1, before % 2), (before, after)))


def pad_with_ones(xp, x, before, after):
    return xp.pad(x, ((after % 2, 1), (before, after)), constant_values=1)


def part(xp, x, before, after):
    return x[1:, before : -after or None]


def part_backward(xp, x, before, after):
    return x[:, before:][:, :: -1 - after % 2]


def concatenation(xp, x, before, after):
    return xp.concatenate([x[::-1, :before], x, x[:, after:]], axis=1)


def stencil(xp, x, before, after):
    padded, reach = pad(xp, x, before, after)[: ROWS + 1], before + after
    return padded[1:, reach:] + padded[:-1, : -reach or None]


def convolution(xp, x, before, after):
    filters = np.arange(8).reshape(2, 1, 2, 2) % 3
    edges = ((1, 0), (before + 1, after))
    if xp is jnp:
        return lax.conv_general_dilated(x[None, None], filters.astype(x.dtype), (1, 1), edges)[0]
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, edges), (2, 2))
    return np.einsum("hwij,fij->fhw", windows.astype(complex), filters[:, 0]).real.astype(x.dtype)


MOVES = [pad, pad_with_ones, part, part_backward, concatenation]
SUMS = [stencil, convolution]


class Case(NamedTuple):
    function: object
    dtype: type
    width: int
    before: int
    after: int
    is_adjoint: bool
    is_dynamic: bool

    def apply(self, xp, x):
        return self.function(xp, x, self.before, self.after)

    def arguments(self, rng):
        """Small whole numbers, whose sums every dtype holds exactly."""
        x = rng.integers(1, 8, (ROWS, self.width))
        shapes = [x.shape, self.apply(np, x).shape] if self.is_adjoint else [x.shape]
        return [rng.integers(1, 8, shape).astype(self.dtype) for shape in shapes]

    def ours(self, x, cotangent=None):
        if not self.is_adjoint:
            return self.apply(jnp, x)
        return ad.vjp(lambda x: self.apply(jnp, x), x)[1](cotangent)[0]

    def expected(self, x, cotangent=None):
        if not self.is_adjoint:
            return self.apply(np, x)
        offset, weights = self.apply(np, np.zeros(x.shape)), cotangent.astype(complex).real
        columns = (self.apply(np, unit.reshape(x.shape)) - offset for unit in np.eye(x.size))
        return np.reshape([np.sum(c * weights) for c in columns], x.shape).astype(self.dtype)


def all_cases():
    forms = [(f, dtype, False) for f in MOVES for dtype in DTYPES]
    forms += [(f, dtype, False) for f in SUMS for dtype in [np.int32, *FLOATS]]
    forms += [(f, dtype, True) for f in MOVES + SUMS for dtype in FLOATS]
    cases = [
        Case(function, dtype, width, before, after, is_adjoint, False)
        for (function, dtype, is_adjoint), width in itertools.product(forms, WIDTHS)
        for before, after in itertools.product(EDGES, EDGES)
    ]
    random.Random(0).shuffle(cases)
    # A run-time width has the same code for every width, so a share of the cases is enough.
    return [c._replace(is_dynamic=i % 8 == 0 and not c.is_adjoint) for i, c in enumerate(cases)]


def alternate(cases):
    """Half of what runs has the elements that x86 moves with masks of its own."""
    masked, others = ([c for c in cases if is_masked(c) == kind] for kind in (True, False))
    return [c for pair in itertools.zip_longest(masked, others) for c in pair if c]


def is_masked(case):
    return case.dtype in (np.float32, np.float64, np.int32, np.int64)


first, last = os.environ.get("MLIR_AD_EDGE_CASES", "0:360").split(":")
CASES = alternate(all_cases())[int(first) : int(last) if last else None]
TARGETS = [("x86_64", f"x86-64-v{level}") for level in (2, 3, 4)] + [("aarch64", "generic")]


def find_runner(architecture, cpu):
    if architecture != platform.machine():
        if architecture != "aarch64" or not shutil.which("qemu-aarch64"):
            pytest.skip(f"nothing here runs {architecture}")
        return ["qemu-aarch64"]
    try:
        with ad.config.override(cpu=cpu):
            ad.jit(jnp.negative)(1.0)
    except ad.errors.CompileError as error:
        pytest.skip(str(error))
    return []


def describe(array):
    return np.int64([array.nbytes, array.ndim, *array.shape]).tobytes()


@pytest.mark.parametrize("start", range(0, len(CASES), CASES_PER_TEST))
@pytest.mark.parametrize(("architecture", "cpu"), TARGETS)
def test_edges(architecture, cpu, start, tmp_path):
    runner, triple = find_runner(architecture, cpu), f"{architecture}-linux-gnu"
    cases, rng = CASES[start : start + CASES_PER_TEST], np.random.default_rng(start)
    arguments = [case.arguments(rng) for case in cases]
    expected = [case.expected(*own) for case, own in zip(cases, arguments, strict=True)]

    def run_all(*arguments):
        return [case.ours(*own) for case, own in zip(cases, arguments, strict=True)]

    dynamic_axes = {
        f"width{i}": tuple(1 if j == i else None for j in range(len(cases)))
        for i, case in enumerate(cases)
        if case.is_dynamic
    }
    lowered = ad.jit(run_all, dynamic_axes=dynamic_axes or None).lower(*arguments)
    lowered.save(tmp_path / "cases.o", cpu=cpu, triple=triple)
    link = ["clang-22", f"--target={triple}", "-fuse-ld=lld", "-static", "-I.", "-o", "run"]
    subprocess.run([*link, DRIVER, "cases.o", "-lm"], cwd=tmp_path, check=True)

    leaves = [array for own in arguments for array in own]
    request = [np.int64([len(leaves), len(expected)]).tobytes()]
    request += [describe(x) + x.tobytes() for x in leaves] + [*map(describe, expected)]
    output = subprocess.check_output([*runner, tmp_path / "run"], input=b"".join(request))
    for case, want in 2 * [*zip(cases, expected, strict=True)]:
        got, output = np.frombuffer(output, want.dtype, want.size), output[want.nbytes :]
        assert np.array_equal(got, want.ravel()), case
    assert not output
