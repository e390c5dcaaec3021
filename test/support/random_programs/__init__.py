"""A seeded generator of smooth programs in f64."""

from collections.abc import Collection

from . import calls, control, elementwise, generic, named, tensors, vectors
from .builder import Builder, Value

PLAIN = {
    elementwise.elementwise: 4,
    elementwise.through_complex: 1,
    elementwise.through_f32: 0.3,
    calls.custom_elementwise: 0.3,
    generic.structured: 7,
    named.product_or_window: 2,
    named.pointwise: 1,
    named.along_dimensions: 2,
    tensors.part: 6,
    tensors.rearrange: 3,
    tensors.reshape: 1,
    tensors.by_indices: 1,
    tensors.pack: 1,
    vectors.through_vector: 1,
}
NESTED = {
    control.for_loop: 4,
    control.while_loop: 1,
    control.branch: 2,
    control.switch: 1,
    control.parallel_loop: 1,
    calls.call: 1,
    calls.custom_jvp_or_vjp: 0.6,
    calls.inner_derivative: 0.3,
}
DEEPEST = 3


def statement(b: Builder) -> list[Value]:
    weights = PLAIN | NESTED if len(b.path) < DEEPEST else PLAIN
    return b.random.choices(list(weights), list(weights.values()))[0](b)


def build(b: Builder) -> str:
    b.scope += [b.argument(None), b.argument(b.random_shape())]
    b.block(b.random.randint(2, 5))
    results = [*b.scope[-2:], b.random.choice(b.scope)]
    return "\n".join([*b.callees, b.function("", b.name, b.parameters, results)])


class Program:
    """The function `name`, its arguments and its `wrt`. Any of `statements` may be `skipped`.

    `plain_text` is the same function in ops that stock MLIR can run.
    """

    def __init__(self, seed: int, skipped: Collection[str] = ()) -> None:
        b = Builder(seed, skipped, statement, is_plain=False)
        self.text = build(b)
        self.plain_text = build(Builder(seed, skipped, statement, is_plain=True))
        self.name, self.seed, self.skipped = b.name, seed, skipped
        self.args, self.statements = b.args, b.statements
        floats = [i for i, p in enumerate(b.parameters) if p.type != "index"]
        self.wrt = [i for i in floats if b.random.random() < 0.8] or floats
        b.random.shuffle(self.wrt)
