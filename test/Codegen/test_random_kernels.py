"""The tuned back end against plain loops, on seeded random programs and their gradients.

MLIR_AD_RANDOM_KERNELS=first:last runs other seeds.
"""

import math
import os
import platform
import random

import numpy as np
import pytest

import mlir_ad as ad
import mlir_ad.numpy as xp
from mlir_ad import lax

SIZES = [1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 24, 31, 32, 33, 48, 64, 67, 100, 130, 257]
LARGEST = 200_000
SEEDS = range(*map(int, os.environ.get("MLIR_AD_RANDOM_KERNELS", "0:60").split(":")))
CPUS = ["", "x86-64-v3"] if platform.machine() == "x86_64" else [""]


class Program:
    """Each step picks its operands and parameters once, and records a function that replays it."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.rng = np.random.default_rng(seed)
        self.dtype = self.random.choice([np.float32, np.float64, np.float64])
        self.inputs, self.shapes, self.steps = [], [], []
        self.input(self.shape())
        makers = [getattr(self, name) for name in dir(self) if name.startswith("add_")]
        for _ in range(self.random.randint(2, 9)):
            last = len(self.shapes) - 1
            source = last if self.random.random() < 0.7 else self.random.randint(0, last)
            self.random.choice(makers)(source, self.shapes[source])
        self.outputs = {len(self.shapes) - 1, self.random.randrange(len(self.shapes))}

    def shape(self, budget=LARGEST):
        shape = []
        for _ in range(self.random.randint(1, 4)):
            shape.append(self.size(budget // math.prod(shape)))
        self.random.shuffle(shape)
        return tuple(shape)

    def size(self, budget):
        return self.random.choice([n for n in SIZES if n <= max(budget, 1)])

    def input(self, shape):
        self.inputs.append(self.rng.standard_normal(shape).astype(self.dtype))
        self.steps.append((None, [len(self.inputs) - 1]))
        self.shapes.append(shape)
        return len(self.shapes) - 1

    def apply(self, function, *sources):
        types = [ad.ShapeDtypeStruct(self.shapes[i], self.dtype) for i in sources]
        self.shapes.append(ad.eval_shape(function, *types).shape)
        self.steps.append((function, sources))

    def axis(self, shape):
        return self.random.randrange(len(shape))

    def spans(self, shape, axis, count):
        ends = [sorted(self.random.sample(range(shape[axis] + 1), 2)) for _ in range(count)]
        return [(slice(None),) * axis + (slice(*pair),) for pair in ends]

    def add_unary(self, x, shape):
        functions = [xp.tanh, xp.sin, lambda v: xp.exp(-v * v), lambda v: xp.sqrt(1 + v * v)]
        self.apply(self.random.choice([*functions, lambda v: xp.where(v > 0, v * v, 0)]), x)

    def add_binary(self, x, shape):
        like = [i for i, other in enumerate(self.shapes) if other == shape]
        broadcast = tuple(self.random.choice([n, n, 1]) for n in shape)
        y = self.random.choice(like) if self.random.random() < 0.5 else self.input(broadcast)
        self.apply(self.random.choice([xp.add, xp.multiply, lambda a, b: a / (2 + b * b)]), x, y)

    def add_reduction(self, x, shape):
        axes = tuple(i for i in range(len(shape)) if self.random.random() < 0.5)
        keeps = len(axes) == len(shape) or self.random.random() < 0.5
        # Rounding decides the ties of computed values in f32.
        reduce = self.random.choice([xp.mean, xp.max]) if x == 0 else xp.mean
        self.apply(lambda v: reduce(v, axis=axes, keepdims=keeps), x)

    def add_softmax(self, x, shape):
        axis = self.axis(shape)
        self.apply(lambda v: ad.nn.softmax(v, axis=axis) * shape[axis] ** 0.5, x)

    def add_transpose(self, x, shape):
        order = self.random.sample(range(len(shape)), len(shape))
        self.apply(lambda v: xp.transpose(v, order), x)

    def add_reshape(self, x, shape):
        count = math.prod(shape)
        first = self.random.choice([n for n in range(1, 65) if count % n == 0])
        self.apply(lambda v: xp.reshape(v, (first, -1)), x)

    def add_slice(self, x, shape):
        steps = [1, 1, 1, 2, -1, 3]
        parts = tuple(
            slice(self.random.randrange(n), None, self.random.choice(steps)) for n in shape
        )
        self.apply(lambda v: v[parts], x)

    def add_stencil(self, x, shape):
        axis, shift = self.axis(shape), self.random.randint(1, 2)
        widths = [(shift, shift) if i == axis else (0, 0) for i in range(len(shape))]
        filler, before = self.random.choice([0, 0, 0.5]), (slice(None),) * axis

        def stencil(v):
            padded = xp.pad(v, widths, constant_values=filler)
            return (
                padded[(*before, slice(2 * shift, None))] * padded[(*before, slice(-2 * shift))] - v
            )

        self.apply(stencil, x)

    def add_concatenate(self, x, shape):
        axis = self.axis(shape)
        self.apply(lambda v: xp.concatenate([v, xp.cos(v)], axis=axis), x)

    def add_updates(self, x, shape):
        axis = self.axis(shape)
        parts = self.spans(shape, axis, 3)

        def update(v):
            w = xp.sin(v).at[parts[0]].add(v[parts[0]])
            seen = xp.mean(w, axis=axis, keepdims=True)
            return w.at[parts[1]].set(w[parts[1]] * seen).at[parts[2]].add(seen)

        self.apply(update, x)

    def add_forked_updates(self, x, shape):
        first, second = self.spans(shape, self.axis(shape), 2)

        def fork(v):
            w = xp.sin(v)
            return w.at[first].set(xp.cos(v[first])) * w.at[second].set(v[second])

        self.apply(fork, x)

    def add_components(self, x, shape):
        picks = [self.random.randrange(shape[-1]) for _ in range(4)]

        def mix(v):
            a, b, c, d = (v[..., i] for i in picks)
            return xp.stack([a * b - c, xp.tanh(c * d), a + d], axis=-1)

        self.apply(mix, x)

    def add_recurrence(self, x, shape):
        if len(shape) != 3:
            return self.add_scan(x, shape)
        width = shape[-1]

        def recur(v, w):
            def step(state, row):
                # Weights this small keep rounding errors from growing with each step.
                gates = (row @ w[0] + state @ (xp.tanh(w[1]) / 2)) / width
                return xp.tanh(gates[:, :width]) * xp.cos(gates[:, width:]), state

            return lax.scan(step, v[0], v)[1]

        self.apply(recur, x, self.input((2, width, 2 * width)))

    def add_contraction(self, x, shape):
        names = "abcd"[: len(shape)]
        shared = [n for n in names if self.random.random() < 0.5]
        summed = [n for n in shared if self.random.random() < 0.8]
        sizes = dict(zip(names, shape, strict=True))
        kept = [n for n in names if n not in summed]
        sizes["z"] = self.size(
            LARGEST // max(math.prod(sizes[n] for n in ns) for ns in (kept, shared))
        )
        other = self.random.sample([*shared, "z"], len(shared) + 1)
        result = self.random.sample([*kept[-3:], "z"], len(kept[-3:]) + 1)
        y, formula = (
            self.input(tuple(sizes[n] for n in other)),
            f"{''.join(other)}->{''.join(result)}",
        )
        scale = math.prod(sizes[n] for n in names if n not in result) ** -0.5
        self.apply(lambda a, b: xp.einsum(f"{names},{formula}", a, b) * scale, x, y)

    def add_convolution(self, x, shape):
        if len(shape) != 4:
            return self.add_contraction(x, shape)
        layout = self.random.choice(["NHWC", "NCHW"])
        channels, stride = shape[layout.index("C")], self.random.choice([1, 1, 2])
        weights = self.input((3, self.random.choice([1, 3]), channels, self.size(2 * channels + 4)))
        options = {"dimension_numbers": (layout, "HWIO", layout)}
        self.apply(
            lambda v, w: lax.conv_general_dilated(v, w, (stride, 1), "SAME", **options) / channels,
            x,
            weights,
        )

    def add_gather(self, x, shape):
        axis = self.axis(shape)
        positions = self.rng.integers(shape[axis], size=self.size(2 * shape[axis]))
        self.apply(lambda v: xp.take(v, positions, axis=axis), x)

    def add_scan(self, x, shape):
        def step(state, row):
            return xp.tanh(state[1] + row) * 0.9, state[0]

        def scan(v):
            return lax.scan(
                lambda state, row: (step(state, row), state[0] * row), (v[0], v[-1]), v
            )[1]

        self.apply(scan, x)

    def loss(self, inputs):
        values = []
        for function, sources in self.steps:
            values.append(
                function(*(values[i] for i in sources)) if function else inputs[sources[0]]
            )
        outputs = [values[i] for i in sorted(self.outputs)]
        # A periodic loss would turn the last bit of a large output into a large error.
        return sum(xp.sum(xp.sqrt(1 + (v + 1) ** 2)) for v in outputs), outputs


@pytest.fixture(autouse=True)
def restore_threads():
    threads = ad.config.read("threads")
    yield
    ad.config.update("threads", threads)


def run(function, *arguments):
    (_, outputs), gradients = function(*arguments)
    return [*outputs, *gradients]


def assert_close(got, want, dtype):
    tolerance = 2e-4 if dtype == np.float32 else 1e-11
    for a, b in zip(got, want, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        assert np.abs(a - b).max(initial=0) <= tolerance * (1 + np.abs(b).max(initial=0)) * max(
            1, a.size**0.25
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_tuned_code_agrees_with_plain_loops(seed):
    program = Program(seed)
    gradient = ad.value_and_grad(program.loss, has_aux=True)
    with ad.config.override(optimize=False):
        want = run(ad.jit(gradient), program.inputs)
    for cpu in CPUS:
        ad.config.update("threads", program.random.choice([1, 2, 5]))
        tuned = ad.jit(gradient)
        with ad.config.override(cpu=cpu):
            run(tuned, program.inputs)
            for threads in (1, 2, 5):
                ad.config.update("threads", threads)
                got = run(tuned, program.inputs)
                assert_close(got, want, program.dtype)
                assert all(map(np.array_equal, got, run(tuned, program.inputs)))


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_dynamic_sizes_agree_with_plain_loops(seed):
    """The program runs on each row of a batch whose size the compiler does not know."""
    program = Program(seed)

    def loss(batch, shared):
        losses, outputs = ad.vmap(lambda first: program.loss([first, *shared]))(batch)
        return xp.sum(losses), outputs

    def gradient(batch, shared):
        value, (for_batch, for_shared) = ad.value_and_grad(loss, (0, 1), has_aux=True)(
            batch, shared
        )
        return value, [for_batch, *for_shared]

    first, *shared = program.inputs
    ad.config.update("threads", program.random.choice([1, 2, 5]))
    tuned, plain = (ad.jit(gradient, dynamic_axes=(0, None)) for _ in range(2))
    for rows in (0, 1, 3, min(37, LARGEST // first.size)):
        batch = program.rng.standard_normal((rows, *first.shape)).astype(program.dtype)
        with ad.config.override(optimize=False):
            want = run(plain, batch, shared)
        with ad.config.override(cpu=program.random.choice(CPUS)):
            assert_close(run(tuned, batch, shared), want, program.dtype)
