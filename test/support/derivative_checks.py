"""Checks every transform of a function against values that come from the function alone."""

import zlib
from collections.abc import Sequence

import numpy as np
from stock_tools import (
    CAUTIOUS_LOWERING,
    LOWERING,
    Call,
    ToolError,
    Type,
    ad_opt,
    execute,
    join,
    signatures,
)

import mlir_ad as ad

STEP = 1e-4
# The differences are of fourth order, so their error is about 1e-12 from rounding.
DIFFERENCE_TOLERANCE = 1e-7
EXACT_TOLERANCE = 1e-10

Arrays = Sequence[np.ndarray]


class NotSmoothError(Exception):
    """The point is too near a kink or a pole for finite differences to mean anything."""


class PrimalError(Exception):
    """Stock MLIR cannot run the function itself."""


def flatten(arrays: Arrays) -> np.ndarray:
    return np.concatenate([np.zeros(0), *(np.ravel(a) for a in arrays)])


def assert_close(what: str, actual: Arrays, expected: Arrays, tolerance: float) -> None:
    assert [np.shape(a) for a in actual] == [np.shape(e) for e in expected], f"{what}: shapes"
    want = flatten(expected)
    atol = tolerance * np.abs(want).max(initial=1)
    np.testing.assert_allclose(flatten(actual), want, 0, atol, equal_nan=False, err_msg=what)


def differentiate(samples: Sequence[Arrays]) -> list[np.ndarray]:
    """The derivative from samples at -2, -1, 1 and 2 steps."""
    near = [(c - b) / (2 * STEP) for _, b, c, _ in zip(*samples, strict=True)]
    far = [(d - a) / (4 * STEP) for a, _, _, d in zip(*samples, strict=True)]
    error = np.abs(flatten(near) - flatten(far)).max(initial=0)
    if not error <= 1e-5 * np.abs(flatten(near)).max(initial=1):
        raise NotSmoothError
    return [(4 * n - f) / 3 for n, f in zip(near, far, strict=True)]


def define(name: str, inputs: list[Type], outputs: list[Type], op: str, rest: str) -> str:
    arguments = ", ".join(f"%a{i}: {t.text}" for i, t in enumerate(inputs))
    operands = ", ".join(f"%a{i}" for i in range(len(inputs)))
    results = ", ".join(f"%r{i}" for i in range(len(outputs)))
    return f"""
        func.func @{name}({arguments}) -> ({join(outputs)}) {{
          {results} = {op}({operands}) {rest} : ({join(inputs)}) -> ({join(outputs)})
          return {results} : {join(outputs)}
        }}"""


class Subject:
    """A function at a point, and a random direction in each of its spaces."""

    def __init__(self, name: str, args: Sequence[object], wrt: Sequence[int] | None = None) -> None:
        self.name, self.args, self.given_wrt = name, [np.asarray(a) for a in args], wrt
        self.random = np.random.default_rng(zlib.crc32(name.encode()))

    def set_types(self, inputs: list[Type], outputs: list[Type]) -> None:
        self.inputs, self.outputs = inputs, outputs
        self.wrt = list(self.given_wrt or (i for i, t in enumerate(inputs) if t.is_float))
        self.floats = [i for i, t in enumerate(outputs) if t.is_float]
        self.tangents = [self.draw(self.args[i], inputs[i]) for i in self.wrt]

    def draw(self, like: np.ndarray, type_: Type) -> np.ndarray:
        real, imaginary = self.random.uniform(-1, 1, (2, *like.shape))
        return real + 1j * imaginary if type_.is_complex else real

    def moved(self, steps: int) -> list[np.ndarray]:
        changes = dict(zip(self.wrt, self.tangents, strict=True))
        return [
            a + steps * STEP * changes[i] if i in changes else a for i, a in enumerate(self.args)
        ]

    def primal_calls(self) -> list[Call]:
        return [(self.name, self.moved(steps)) for steps in (0, -2, -1, 1, 2)]

    def set_primals(self, samples: Sequence[Arrays]) -> None:
        self.results, *self.samples = samples
        self.cotangents = [self.draw(self.results[i], self.outputs[i]) for i in self.floats]

    def flags(self) -> list[str]:
        wrt = ",".join(map(str, self.wrt))
        pairs = [("", "jvp"), ("", "vjp"), ("_vjp", "jvp"), ("_vjp", "vjp")]
        return [f"--ad-derive=func={self.name}{of} mode={mode} wrt={wrt}" for of, mode in pairs]

    def wrappers(self) -> str:
        """A batch over `wrt`; and the pushforward, transposed once and twice."""
        name, count = self.name, len(self.inputs)
        axes = [len(t.dims) if i in self.wrt else -1 for i, t in enumerate(self.inputs)]
        batched = [t.batched(2, a) if a >= 0 else t for t, a in zip(self.inputs, axes, strict=True)]
        text = define(
            f"{name}_batch",
            batched,
            [t.batched(2) for t in self.outputs],
            f"ad.batch @{name}",
            f"axes {axes}",
        )
        linear, floats = [self.inputs[i] for i in self.wrt], [self.outputs[i] for i in self.floats]
        operands = ", ".join(f"%a{i}" for i in range(count + len(linear)))
        arguments = ", ".join(f"%a{i}: {t.text}" for i, t in enumerate(self.inputs + linear))
        tangents = ", ".join(f"%r#{len(self.outputs) + i}" for i in range(len(floats)))
        text += f"""
            func.func private @{name}_linear({arguments}) -> ({join(floats)}) {{
              %r:{len(self.outputs + floats)} = ad.jvp @{name}({operands}) wrt {self.wrt}
                  : ({join(self.inputs + linear)}) -> ({join(self.outputs + floats)})
              return {tangents} : {join(floats)}
            }}"""
        once = self.inputs + [Type("index")] * len(self.sizes(self.tangents, linear))
        twice = once + [Type("index")] * sum(t.dims.count("?") for t in floats)
        return (
            text
            + define(
                f"{name}_once",
                once + floats,
                linear,
                f"ad.transpose @{name}_linear",
                f"wrt {list(range(count, count + len(linear)))}",
            )
            + define(
                f"{name}_twice",
                twice + linear,
                floats,
                f"ad.transpose @{name}_once",
                f"wrt {list(range(len(once), len(once) + len(floats)))}",
            )
        )

    @staticmethod
    def sizes(values: Arrays, types: list[Type]) -> list[int]:
        pairs = zip(values, types, strict=True)
        return [n for v, t in pairs for n, dim in zip(v.shape, t.dims, strict=True) if dim == "?"]

    def derived_calls(self) -> list[Call]:
        name, args, v, w = self.name, self.args, self.tangents, self.cotangents
        sizes = self.sizes(v, [self.inputs[i] for i in self.wrt])
        sizes += self.sizes(w, [self.outputs[i] for i in self.floats])
        pairs = enumerate(zip(args, self.moved(2), strict=True))
        return [
            (f"{name}_jvp", [*args, *v]),
            (f"{name}_vjp_jvp", [*args, *w, *v]),
            (f"{name}_vjp_vjp", [*args, *w, *map(np.zeros_like, w), *v]),
            (f"{name}_twice", [*args, *sizes, *v]),
            (f"{name}_batch", [np.stack(p, -1) if i in self.wrt else p[0] for i, p in pairs]),
            *((f"{name}_vjp", [*self.moved(steps), *w]) for steps in (0, -2, -1, 1, 2)),
        ]

    def verify(self, values: Sequence[Arrays]) -> None:
        jvp, forward_reverse, reverse_reverse, twice, batch, vjp, *vjp_samples = values
        n, k = len(self.outputs), len(self.wrt)

        def exact(what: str, actual: Arrays, expected: Arrays) -> None:
            assert_close(f"@{self.name}: {what}", actual, expected, EXACT_TOLERANCE)

        def near(what: str, actual: Arrays, samples: Sequence[Arrays]) -> None:
            assert_close(
                f"@{self.name}: {what}", actual, differentiate(samples), DIFFERENCE_TOLERANCE
            )

        near("JVP", jvp[n:], [[sample[i] for i in self.floats] for sample in self.samples])
        exact("primal of the JVP", jvp[:n], self.results)
        exact("primal of the VJP", vjp[:n], self.results)
        assert [g.shape for g in vjp[n:]] == [t.shape for t in self.tangents]
        forward = flatten(jvp[n:]) * flatten(self.cotangents)
        reverse = flatten(self.tangents) * flatten(vjp[n:])
        error = abs(forward.sum().real - reverse.sum().real)
        assert error <= EXACT_TOLERANCE * (1 + np.abs(forward).sum()), f"@{self.name}: <Jv, w>"
        near("Hessian", forward_reverse[-k:], [sample[n:] for sample in vjp_samples])
        exact("symmetry of the Hessian", reverse_reverse[-k:], forward_reverse[-k:])
        exact("transposing twice", twice, jvp[n:])
        exact(
            "batch", batch, [np.stack(p) for p in zip(self.results, self.samples[3], strict=True)]
        )

    def compare_back_end(self, module: ad.Module, values: Sequence[Arrays]) -> None:
        """Stock MLIR's plain loops gave `values`."""
        # One compilation for each program: its VJP, or for a share of them a second derivative.
        chosen = self.random.choice([0, 1, 2, 5], p=[0.1, 0.1, 0.1, 0.7])
        name, args = self.derived_calls()[chosen]
        if np.isfinite(flatten(values[chosen])).all():
            with ad.config.override(optimize=self.random.random() < 0.85):
                actual = module[name](*args)
            assert_close(f"@{name}: back end", actual, values[chosen], EXACT_TOLERANCE)


def run_each(printed: str, calls: Sequence[list[Call]], lowering: str) -> list[list[Arrays]]:
    results = iter(execute(printed, [call for group in calls for call in group], lowering))
    return [[next(results) for _ in group] for group in calls]


def run_stages(text: str, subjects: Sequence[Subject]) -> str:
    """Each stage reads the text of the one before, and its result must also survive bytecode."""
    text = ad_opt(text, *(flag for s in subjects for flag in s.flags()))
    for stage in ("--ad-jvp", "--ad-unzip", "--ad-transpose"):
        text = ad_opt(text, stage)
    return ad_opt(text, "--verify-roundtrip")


def check(
    text: str,
    subjects: Sequence[Subject],
    with_back_end: bool = False,
    plain_text: str | None = None,
) -> list[str]:
    """Fails for a wrong value. Returns the names of the functions that were not smooth.

    If given, `plain_text` holds the functions that give the expected values.
    """
    primal = ad_opt(plain_text or text, "--ad-differentiate")
    types = signatures(primal)
    for subject in subjects:
        subject.set_types(*types[subject.name])
    try:
        samples = run_each(primal, [s.primal_calls() for s in subjects], CAUTIOUS_LOWERING)
    except ToolError as error:
        raise PrimalError from error
    for subject, own in zip(subjects, samples, strict=True):
        subject.set_primals(own)
    derived = ad_opt(
        text + "".join(s.wrappers() for s in subjects),
        *(flag for s in subjects for flag in s.flags()),
        "--ad-differentiate",
    )
    compiled = ad.parse(run_stages(text, subjects)) if with_back_end else None
    not_smooth = []
    values = run_each(derived, [s.derived_calls() for s in subjects], LOWERING)
    for subject, own in zip(subjects, values, strict=True):
        try:
            subject.verify(own)
        except NotSmoothError:
            not_smooth.append(subject.name)
        if compiled:
            subject.compare_back_end(compiled, own)
    return not_smooth
