"""Calls: plain ones, those with a custom rule, and requests for a derivative."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .builder import Builder, Value, names, types


@dataclass(frozen=True)
class Callee:
    name: str
    operands: list[Value]
    results: list[Value]

    @property
    def wrt(self) -> list[int]:
        return [i for i, v in enumerate(self.operands) if v.type != "index"]

    @property
    def floats(self) -> list[Value]:
        return [self.operands[i] for i in self.wrt]


def outline(
    b: Builder, operands: Sequence[Value], body: Callable[[list[Value]], list[Value]]
) -> Callee:
    """A new function. It also takes the arguments that its body adds to the program."""
    inputs, name = [b.fresh(v) for v in operands], f"{b.name}_callee{next(b.counter)}"
    outer, known = (b.lines, b.scope, b.induction), len(b.parameters)
    b.lines, b.scope, b.induction = [], list(inputs), []
    results = body(inputs)
    added = b.parameters[known:]
    b.callees.append(b.function("private ", name, inputs + added, results))
    b.lines, b.scope, b.induction = outer
    return Callee(f"@{name}", [*operands, *added], results)


def random_callee(b: Builder) -> Callee:
    def body(_: list[Value]) -> list[Value]:
        b.block(b.random.randint(1, 3))
        return b.scope[-2:]

    return outline(b, [b.scalar(), b.tensor(), b.recent(b.scope)], body)


def invoke(
    b: Builder, op: str, operands: Sequence[Value], models: Sequence[Value], rest: str = ""
) -> list[Value]:
    results = [b.fresh(v) for v in models]
    b.lines.append(
        f"{names(results)} = {op}({names(operands)}) {rest}"
        f" : ({types(operands)}) -> ({types(results)})"
    )
    return results


def call(b: Builder) -> list[Value]:
    f, op = random_callee(b), b.random.choice(["func.call", "ad.checkpoint"])
    return invoke(b, f"{op} {f.name}", f.operands, f.results)


def request(b: Builder, mode: str, f: Callee, values: list[Value]) -> list[Value]:
    """`values` are the arguments, then the tangents or the cotangents."""
    derived = f.results if mode == "jvp" else f.floats
    return invoke(b, f"ad.{mode} {f.name}", values, f.results + derived, f"wrt {f.wrt}")


def plain_call(b: Builder, f: Callee, args: Sequence[Value]) -> list[Value]:
    return invoke(b, f"func.call {f.name}", args, f.results)


def with_rule(b: Builder, op: str, f: Callee, **rules: Callee) -> list[Value]:
    """Calls a copy of `f` whose own derivative is 0, so that a rule that is ignored shows."""
    opaque = outline(
        b, f.operands, lambda args: [b.apply("ad.stop_gradient", v) for v in plain_call(b, f, args)]
    )
    listed = " ".join(f"{role} {rule.name}" for role, rule in rules.items())
    return invoke(b, f"{op} {opaque.name}", f.operands, f.results, f"wrt {f.wrt} {listed}")


def custom_jvp_or_vjp(b: Builder) -> list[Value]:
    f = random_callee(b)
    if b.is_plain:
        return plain_call(b, f, f.operands)
    if b.chance(0.5):
        rule = outline(b, f.operands + f.floats, lambda values: request(b, "jvp", f, values))
        return with_rule(b, "ad.custom_jvp", f, rule=rule)
    forward = outline(b, f.operands, lambda args: plain_call(b, f, args) + args)
    backward = outline(
        b, f.operands + f.results, lambda values: request(b, "vjp", f, values)[len(f.results) :]
    )
    return with_rule(b, "ad.custom_vjp", f, forward=forward, backward=backward)


def custom_elementwise(b: Builder) -> list[Value]:
    """sin(x) y, with its partial derivatives, or as its own transpose in y."""

    def scale(op: str, x: Value, y: Value) -> Value:
        return b.apply("arith.mulf", b.apply(op, x), y)

    first = b.recent(b.scope)
    f = outline(b, [first, b.like(first)], lambda args: [scale("math.sin", *args)])
    if b.is_plain:
        return plain_call(b, f, f.operands)
    if b.chance(0.5):
        op, rule = f"ad.custom_transpose {f.name}", f"wrt [1] rule {f.name}"
        return invoke(b, op, f.operands, f.results, rule)
    partials = outline(
        b, f.operands, lambda args: [scale("math.cos", *args), b.apply("math.sin", args[0])]
    )
    return with_rule(b, "ad.custom_partials", f, rule=partials)


def inner_derivative(b: Builder) -> list[Value]:
    """In one step, or through a tape."""
    # The plain text has copies that only a back end understands.
    is_plain, b.is_plain = b.is_plain, False
    f, mode = random_callee(b), b.random.choice(["jvp", "vjp"])
    b.is_plain = is_plain
    given, derived = (f.floats, f.results) if mode == "jvp" else (f.results, f.floats)
    seeds = [b.like(v) for v in given]
    if b.is_plain or b.chance(0.5):
        return request(b, mode, f, f.operands + seeds)
    wrt, op = f"wrt {f.wrt}", "ad.pushforward" if mode == "jvp" else "ad.pullback"
    models = [*f.results, Value("", f"!ad.tape_of<{f.name}, {f.wrt}>")]
    *results, tape = invoke(b, f"ad.linearize {f.name}", f.operands, models, wrt)
    return results + invoke(b, f"{op} {f.name}", [tape, *seeds], derived, wrt)
