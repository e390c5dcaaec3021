"""Statements that call one array function. None has a pole or grows fast."""

import math

from .writer import Shape, Writer

UNARY = """
    xp.sin({0}); -{0}; {0} * 0.5; xp.tanh({0}); xp.cos({0}) ** 3; xp.exp(xp.sin({0}))
    xp.log1p({0} ** 2); xp.sqrt(1 + {0} ** 2); lax.rsqrt(2 + xp.cos({0})); xp.arctan({0})
    nn.sigmoid({0}); nn.gelu({0}); special.erf({0}); xp.arcsinh({0}); xp.expm1(xp.cos({0}))
    {0} + lax.stop_gradient({0}); xp.zeros_like({0})
"""
BINARY = """
    {0} + {1}; {0} * xp.sin({1}); {0} - {1}; {0} / (2 + xp.cos({1})); xp.arctan({0} * {1})
    (2 + xp.sin({0})) ** xp.cos({1}); xp.arctan2({0}, 2 + xp.sin({1})); xp.logaddexp({0}, {1})
    xp.hypot({0}, 2 + xp.cos({1})); xp.real(xp.exp(1j * {0}) / ({1} + 2j))
"""
KINKED = """
    xp.maximum({0}, {1} + 0.123); xp.minimum({0} + 0.123, {1}); xp.where({0} > 0.123, {1}, -{0})
    nn.relu({0} - 0.123) + {1}; xp.abs({0} - 0.123) - {1}; xp.clip({0}, -0.567, 0.678 + {1} ** 2)
"""


def cases(text: str) -> list[str]:
    return [case.strip() for line in text.strip().splitlines() for case in line.split(";")]


def elementwise(w: Writer) -> None:
    x = w.value()
    template = w.pick(cases(w.pick([UNARY, BINARY] + [KINKED] * (not w.is_smooth))))
    others = [w.broadcasting_to(w.shapes[x])] if "{1}" in template else []
    w.assign(template.format(*([*others, x] if w.flag() else [x, *others])))


def reduction(w: Writer) -> None:
    names = ["xp.sum({}", "xp.prod(xp.cos({})"]
    filled = ["xp.mean({}", "xp.var(xp.sin({})", "nn.logsumexp({}"]
    template = w.pick(names + filled + ["xp.max({}", "xp.min({}"] * (not w.is_smooth))
    x = w.array(is_filled=template not in names)
    axes = tuple(d for d in range(len(w.shapes[x])) if w.flag()) or None
    w.assign(f"{template.format(x)}, axis={axes}, keepdims={w.flag()})")


def along_axis(w: Writer) -> None:
    x = w.array(is_filled=True)
    templates = """
        xp.cumsum({0}, {1}); xp.cumprod(xp.cos({0}), {1}); nn.softmax({0}, {1})
        nn.log_softmax({0}, {1}); xp.roll({0}, k, {1}); xp.roll({0}, -2, {1}); xp.flip({0}, {1})
        xp.repeat({0}, 2, {1}); xp.diff({0}, 1, {1}); lax.associative_scan(xp.add, {0}, True, {1})
    """
    kinked = ["xp.sort({0}, {1})", "lax.cummax({0}, {1})"] * (not w.is_smooth)
    w.assign(w.pick(cases(templates) + kinked).format(x, w.number(0, len(w.shapes[x]) - 1)))


def contraction(w: Writer) -> None:
    x = w.array()
    sizes = dict(zip("abcd", w.shapes[x], strict=False))
    first = "".join(sizes)
    sizes |= dict(zip("yz", w.random_shape(0, 2), strict=False))
    labels = list(sizes)
    second = "".join(w.pick(labels) for _ in range(w.number(1, 3)))
    if math.prod(sizes[label] for label in second) > 10_000:
        second = second[0]
    kept = list(dict.fromkeys(first + second))
    result = "".join(kept.pop(w.number(0, len(kept) - 1)) for _ in kept[: w.number(0, 3)])
    y = w.shaped(tuple(sizes[label] for label in second))
    w.assign(f"xp.einsum('{first},{second}->{result}', {x}, xp.sin({y}))")


def window(w: Writer) -> None:
    rank = w.number(1, 2)
    groups, channels = w.number(1, 2), w.number(1, 3)
    spatial = tuple(w.pick((5, 7, 6, 17)) for _ in range(rank))
    x = w.shaped((w.number(1, 2), groups * channels, *spatial))
    sizes, strides = (tuple(w.number(1, 3) for _ in spatial) for _ in range(2))
    if w.flag():
        options = f"{(1, 1, *sizes)}, {(1, 1, *strides)}, '{w.pick(['VALID', 'SAME'])}'"
        # JAX lacks some second derivatives of pooling by maximum.
        w.assign(f"lax.reduce_window({x}, 0.0, lax.add, {options})")
        return
    kernel = w.shaped((groups * w.number(1, 3), channels, *sizes))
    padding = [(w.number(0, 2), w.number(0, 2)) for _ in spatial]
    dilations = ", ".join(str(tuple(w.number(1, 2) for _ in spatial)) for _ in range(2))
    options = f"{strides}, {padding}, {dilations}, feature_group_count={groups}"
    w.assign(f"lax.conv_general_dilated({x}, xp.sin({kernel}), {options})")


def index_of(w: Writer, size: int, may_gather: bool) -> str:
    kind = w.number(0, 4 if may_gather else 2)
    if kind == 0 or size == 0:
        start, stop = (w.pick(["", *range(-size - 1, size + 2)]) for _ in range(2))
        return f"{start}:{stop}:{w.pick(['', 2, -1, -3])}"
    if kind == 1:
        return ":"
    if kind == 2:
        return w.pick([str(w.number(-size, size - 1)), f"k % {size}"])
    positions = [w.number(0, size - 1) for _ in range(3)]
    return f"np.array({positions})" if kind == 3 else f"(k + np.array({positions})) % {size}"


def key_of(w: Writer, shape: Shape, may_gather: bool) -> str:
    return ", ".join(index_of(w, size, may_gather) for size in shape[: w.number(1, len(shape))])


def read(w: Writer) -> None:
    x = w.array()
    w.assign(f"{x}[{key_of(w, w.shapes[x], may_gather=True)}]")


def update(w: Writer) -> None:
    x, how = w.array(), w.pick(["set", "add", "subtract"])
    # JAX leaves open which of two writes to one place wins.
    key = key_of(w, w.shapes[x], may_gather=how != "set")
    w.assign(f"{x}.at[{key}].{how}({w.broadcasting_to(w.infer(f'{x}[{key}]'))})")


def moving_slice(w: Writer) -> None:
    x = w.array(is_filled=True)
    sizes = tuple(w.number(1, n) for n in w.shapes[x])
    starts = "".join(f"{w.pick(['k', '0', '-k', '5 * k'])}, " for _ in sizes)
    if w.flag():
        w.assign(f"lax.dynamic_slice({x}, ({starts}), {sizes})")
    else:
        w.assign(f"lax.dynamic_update_slice({x}, {w.shaped(sizes)}, ({starts}))")


def rearrange(w: Writer) -> None:
    x = w.array()
    shape = w.shapes[x]
    a, b = (w.number(0, len(shape) - 1) for _ in range(2))
    match w.number(0, 6):
        case 0:
            w.assign(f"xp.moveaxis({x}, {a}, {b})")
        case 1:
            w.assign(f"xp.reshape({x}, {w.pick([shape[::-1], (math.prod(shape),), (1, *shape)])})")
        case 2:
            other = w.shaped((*shape[:a], w.number(0, 3), *shape[a + 1 :]))
            w.assign(f"xp.concatenate([{x}, {other}, {x}], {a})")
        case 3:
            w.assign(f"xp.stack([{w.shaped(shape)}, {x}], {a})")
        case 4:
            widths = [(w.number(0, 2), w.number(-min(n, 1), 1), w.number(0, 1)) for n in shape]
            w.assign(f"pad({x}, {w.shaped(())}, {widths})")
        case 5:
            mode = w.pick(["constant", "edge", "wrap", "reflect"]) if all(shape) else "constant"
            w.assign(f"xp.pad({x}, (1, 2), mode='{mode}')")
        case _:
            template = "xp.broadcast_to({0}, (2, *{0}.shape))"
            if a != b:
                template = w.pick([f"xp.diagonal({{}}, 1, {a}, {b})", "xp.tril({})"])
            w.assign(template.format(x))
