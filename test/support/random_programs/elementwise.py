"""Statements of `arith`, `math` and `complex`, each kept inside its domain."""

from collections.abc import Sequence

from .builder import Builder, Value

BOUNDED = ["math.sin", "math.cos", "math.tanh", "math.atan", "math.erf", "math.asinh", "arith.negf"]
OF_SMALL = ["acos", "asin", "atanh", "cosh", "erfc", "exp", "exp2", "expm1", "log1p", "sinh", "tan"]
OF_POSITIVE = ["cbrt", "log", "log10", "log2", "rsqrt", "sqrt"]
OF_LARGE = ["acosh", "ceil", "floor", "round", "roundeven", "trunc"]
COMMON = ["arith.addf", "arith.subf", "arith.mulf", "arith.mulf", "arith.maximumf", "arith.minnumf"]


def small(b: Builder, x: Value) -> Value:
    """Within ±0.85."""
    return b.apply("math.sin", b.apply("math.sin", x))


def positive(b: Builder, x: Value) -> Value:
    """From 0.36 to 2.72."""
    return b.apply("math.exp", b.apply("math.sin", x))


def large(b: Builder, x: Value) -> Value:
    """From 1.44 to 15.2, and far from a step of any rounding when x is 0."""
    return b.apply("math.exp", positive(b, x))


def like(b: Builder, x: Value, op: str) -> Value:
    return b.emit(op, x.type, x.shape)


def integer_power(b: Builder, x: Value) -> Value:
    exponent = b.emit(f"arith.constant {b.random.randint(0, 3)} : i32")
    return b.emit(f"math.fpowi {small(b, x).name}, {exponent.name} : f64, i32")


def sincos(b: Builder, x: Value) -> Value:
    sine, cosine = b.fresh(x), b.fresh(x)
    b.lines.append(f"{sine.name}, {cosine.name} = math.sincos {x.name} : {x.type}")
    return b.apply("arith.subf", sine, cosine)


def unary(b: Builder, x: Value) -> Value:
    if b.chance(0.6):
        return b.apply(b.random.choice(BOUNDED), x)
    domains = [(OF_SMALL, small), (OF_POSITIVE, positive), (OF_LARGE, large)]
    op, domain = b.random.choice([(op, domain) for ops, domain in domains for op in ops])
    choices = [lambda: b.apply(f"math.{op}", domain(b, x))] * 12
    choices += [lambda: b.apply("math.absf", x), lambda: sincos(b, x)]
    if x.shape is None:
        choices.append(lambda: integer_power(b, x))
    return b.random.choice(choices)()


def select(b: Builder, x: Value, y: Value) -> Value:
    test = b.emit(f"arith.cmpf olt, {x.name}, {positive(b, y).name} : {x.type}")
    mask = "" if x.shape is None else x.type.replace("f64", "i1") + ", "
    return like(b, x, f"arith.select {test.name}, {x.name}, {y.name} : {mask}{x.type}")


def clamp(b: Builder, x: Value, y: Value) -> Value:
    return like(
        b, x, f"math.clampf {x.name} to [{small(b, y).name}, {large(b, y).name}] : {x.type}"
    )


def binary(b: Builder, x: Value, y: Value) -> Value:
    if b.chance(0.75):
        return b.apply(b.random.choice(COMMON), x, y)
    return b.random.choice(
        [
            lambda: b.apply(b.random.choice(["arith.minimumf", "arith.maxnumf"]), x, y),
            lambda: b.apply("arith.divf", x, positive(b, y)),
            lambda: b.apply("arith.remf", large(b, x), positive(b, y)),
            lambda: b.apply("math.atan2", x, positive(b, y)),
            lambda: b.apply("math.powf", positive(b, x), small(b, y)),
            lambda: b.apply("math.copysign", x, b.apply("math.cos", y)),
            lambda: b.apply("math.fma", x, y, x),
            lambda: select(b, x, y),
            lambda: clamp(b, x, y),
        ]
    )()


def expression(b: Builder, leaves: Sequence[Value]) -> Value:
    """A scalar that depends on every leaf."""
    value = leaves[0]
    for leaf in leaves[1:]:
        value = binary(b, *b.random.sample([value, leaf], 2))
        if b.chance(0.3):
            value = unary(b, value)
    return value


def elementwise(b: Builder) -> list[Value]:
    first = b.recent(b.scope)
    return [unary(b, first) if b.chance(0.4) else binary(b, first, b.like(first))]


def through_complex(b: Builder) -> list[Value]:
    def draw() -> Value:
        """In the right half of the plane, and short of the first pole of the tangent."""
        real = b.apply("math.cos", small(b, b.scalar()))
        create = f"complex.create {real.name}, {small(b, b.scalar()).name} : complex<f64>"
        return b.emit(create, "complex<f64>")

    of_one = [
        "conj",
        "cos",
        "exp",
        "expm1",
        "log",
        "log1p",
        "neg",
        "rsqrt",
        "sign",
        "sin",
        "sqrt",
        "tan",
        "tanh",
    ]
    op = b.random.choice([*of_one, "add", "atan2", "div", "mul", "pow", "sub"])
    z = b.apply(f"complex.{op}", *(draw() for _ in range(1 if op in of_one else 2)))
    return [
        b.emit(f"complex.{b.random.choice(['re', 'im'])} {z.name} : {z.type}"),
        b.emit(f"complex.{b.random.choice(['abs', 'angle'])} {draw().name} : {z.type}"),
    ]
