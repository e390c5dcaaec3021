"""Random scalar functions with poles, kinks and masks, and their derivatives from mpmath."""

import random
from typing import NamedTuple

import mpmath

POINTS = [(0.0, 0.0), (0.0, 1.0), (1.0, 0.0), (1.0, 1.0)]

#: For each op with a pole, the operand at which it has it.
POLES = {"sqrt": 0, "cbrt": 0, "log": 0, "reciprocal": 0, "arccos": 1, "arctanh": 1}
UNARY = [*POLES, "sqrt", "abs", "abs", "exp", "cos", "sin", "tanh", "square", "negative"]
BINARY = ["add", "subtract", "multiply", "multiply", "multiply", "maximum"]


def draw(rng, depth):
    """A tree of tuples, each an op and its operands. The leaves are "x", "y" and numbers."""
    if depth == 0:
        return rng.choice(["x", "x", "x", "x", "y", "y", 0.0, 1.0, 2.0])
    kind = rng.random()
    if kind < 0.55:
        return rng.choice(UNARY), draw(rng, depth - 1)
    first, second = draw(rng, depth - 1), draw(rng, rng.randrange(depth))
    if kind < 0.9:
        return rng.choice(BINARY), *rng.sample([first, second], 2)
    return "where", rng.choice("xy"), first, second


def make(seed):
    rng = random.Random(seed)
    return draw(rng, rng.randint(2, 4))


def evaluate(xp, tree, x, y):
    if not isinstance(tree, tuple):
        return {"x": x, "y": y}.get(tree, tree)
    name, *operands = tree
    values = [evaluate(xp, operand, x, y) for operand in operands]
    if name == "where":
        return xp.where(values[0] > 0, *values[1:])
    return getattr(xp, name)(*values)


class Undefined(Exception):
    pass


_EXACT = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "negative": lambda a: -a,
    "square": lambda a: a * a,
    "abs": abs,
    "reciprocal": lambda a: 1 / a if a else mpmath.inf,
    "cbrt": lambda a: mpmath.sign(a) * mpmath.cbrt(abs(a)),
    "arccos": mpmath.acos,
    "arctanh": mpmath.atanh,
    "exp": lambda a: mpmath.exp(a) if abs(a) < 1e4 else mpmath.inf if a > 0 else mpmath.mpf(0),
    "tanh": lambda a: mpmath.tanh(max(min(a, 1e4), -1e4)),
}


def _apply(name, *values):
    if any(map(mpmath.isnan, values)) or (name in ("sin", "cos") and abs(values[0]) > 1e9):
        return mpmath.nan
    result = _EXACT.get(name, getattr(mpmath, name, None))(*map(mpmath.mpf, values))
    return mpmath.nan if isinstance(result, mpmath.mpc) else result


def _along(tree, point, steps, notes):
    """The value at the point, and at each step in x from it. Masks and maxima keep the branch that
    they take at the point, which is the documented rule. `notes` gets what is met on the way."""
    if not isinstance(tree, tuple):
        start = mpmath.mpf({"x": point[0], "y": point[1]}.get(tree, tree))
        return [start + (step if tree == "x" else 0) for step in [0, *steps]]
    name, *operands = tree
    if name == "where":
        is_taken = point["xy".index(operands[0])] > 0
        return _along(operands[1 if is_taken else 2], point, steps, notes)
    columns = [_along(operand, point, steps, notes) for operand in operands]
    first = columns[0]
    if name == "maximum":
        a, b = first[0], columns[1][0]
        if mpmath.isnan(a) or mpmath.isnan(b):
            return [mpmath.nan] * len(first)
        if a == b:
            notes.add("tie")
            return [(p + q) / 2 for p, q in zip(*columns, strict=True)]
        return first if a > b else columns[1]
    slope = (first[1] - first[0]) / steps[0]
    is_flat = 0 < abs(slope) < 1e-9
    if name in POLES and abs(first[0]) == POLES[name] and is_flat:
        notes.add("flat before a pole")
    if name == "abs" and first[0] == 0 and slope:
        notes.add("flat before a kink" if is_flat else "rises" if slope * steps[0] > 0 else "falls")
    return [_apply(name, *values) for values in zip(*columns, strict=True)]


def _one_sided(tree, point, order, side, notes):
    """None if the function is not defined on that side. Raises if it has no such derivative."""
    estimates = []
    for digits in (100, 130):
        step = side * mpmath.mpf(10) ** -digits
        at, *near = _along(tree, point, [step, 2 * step, 3 * step], notes)
        if any(map(mpmath.isnan, near)):
            return None
        if not all(map(mpmath.isfinite, [at, *near])):
            raise Undefined
        slope = (near[0] - at) / step
        estimates.append([slope, (near[1] - 2 * near[0] + at) / step**2][:order])
    if any(abs(a - b) > 1e-12 for a, b in zip(*estimates, strict=True)):
        raise Undefined
    return [*map(float, estimates[1])]


class Truth(NamedTuple):
    value: float
    #: The kind of exception to the rule, as docs/numerics.md lists them, or None.
    exception: str | None


def differentiate(tree, point, order):
    """The derivative in x, or None if there is none. At the edge of the domain one side will do."""
    notes = set(), set()
    with mpmath.workdps(600):
        try:
            sides = [
                _one_sided(tree, point, order, *own) for own in zip((1, -1), notes, strict=True)
            ]
        except Undefined:
            return None
    defined = [side for side in sides if side is not None]
    if not defined or any(abs(a - b) > 1e-9 for a, b in zip(defined[0], defined[-1], strict=True)):
        return None
    met = notes[0] | notes[1]
    has_kink = bool(met & {"rises", "falls", "flat before a kink"})
    exceptions = {
        "a zero before a pole": "flat before a pole" in met,
        "a kink at the edge of the domain": has_kink and len(defined) == 1,
        "a kink of an operand with slope 0": order > 1 and "flat before a kink" in met,
        "kinks that face opposite ways": order > 1 and any({"rises", "falls"} <= n for n in notes),
    }
    return Truth(defined[0][-1], next((kind for kind, holds in exceptions.items() if holds), None))
