"""Statements of `arith`, `math` and `complex`, each kept inside its domain."""

from collections.abc import Sequence

from .builder import Builder, Value, names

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


def discrete_factor(b: Builder, x: Value) -> Value:
    """Multiplies by a step function of `x`. Stock MLIR cannot lower `isinf` and `isnormal`."""
    op = b.random.choice(["fptosi", "fptoui", "isfinite", "isnan", "eq", "neq"])
    operand, integer = large(b, x).name, "i32" if op.startswith("fpto") else "i1"
    if op.startswith("fpto"):
        step = b.emit(f"arith.{op} {operand} : f64 to i32")
    elif op.startswith("is"):
        step = b.emit(f"math.{op} {operand} : f64")
    else:
        z = b.emit(f"complex.create {operand}, {x.name} : complex<f64>")
        step = b.emit(f"complex.{op} {z.name}, {z.name} : complex<f64>")
    return b.apply("arith.mulf", x, b.emit(f"arith.uitofp {step.name} : {integer} to f64"))


def unary(b: Builder, x: Value) -> Value:
    if b.chance(0.6):
        return b.apply(b.random.choice(BOUNDED), x)
    domains = [(OF_SMALL, small), (OF_POSITIVE, positive), (OF_LARGE, large)]
    op, domain = b.random.choice([(op, domain) for ops, domain in domains for op in ops])
    choices = [lambda: b.apply(f"math.{op}", domain(b, x))] * 12
    choices += [lambda: b.apply("math.absf", x), lambda: sincos(b, x)]
    if x.shape is None:
        choices += [lambda: integer_power(b, x), lambda: discrete_factor(b, x)]
    return b.random.choice(choices)()


def select(b: Builder, x: Value, y: Value) -> Value:
    test = b.emit(f"arith.cmpf olt, {x.name}, {positive(b, y).name} : {x.type}")
    mask = "" if x.shape is None else x.type.replace("f64", "i1") + ", "
    if mask and b.chance(0.5):
        ins = f"ins({test.name}, {x.name}, {y.name} : {mask}{x.type}, {x.type})"
        return like(b, x, f"linalg.select {ins} outs({x.name} : {x.type}) -> {x.type}")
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


def through_f32(b: Builder) -> list[Value]:
    """Adds a term so small that its rounding is within the tolerances, and a wrong rule is not."""
    x = b.recent(b.scope)
    narrow, scale = x.type.replace("f64", "f32"), b.emit(f"arith.constant {2**-17:.17e} : f64")
    rounded = b.emit(f"arith.truncf {small(b, x).name} : {x.type} to {narrow}")
    term = like(b, x, f"arith.extf {rounded.name} : {narrow} to {x.type}")
    if x.shape is not None:
        dynamic = [b.index(axis) for axis, dim in enumerate(x.dims) if dim == "?"]
        sizes = names([b.emit(f"tensor.dim {x.name}, {axis} : {x.type}") for axis in dynamic])
        scale = like(b, x, f"tensor.splat {scale.name}{sizes and f'[{sizes}]'} : {x.type}")
    return [b.apply("math.fma", term, scale, x)]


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
    if b.chance(0.1):
        exponent = b.emit(f"arith.constant {b.random.randint(-2, 3)} : i32")
        z = b.emit(f"complex.powi {draw().name}, {exponent.name} : {z.type}, i32", z.type)
    return [
        b.emit(f"complex.{b.random.choice(['re', 'im'])} {z.name} : {z.type}"),
        b.emit(f"complex.{b.random.choice(['abs', 'angle'])} {draw().name} : {z.type}"),
    ]
