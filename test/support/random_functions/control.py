"""Statements that pass a nested function to a loop, a branch or a transformation."""

from collections.abc import Sequence

from .writer import Shape, Writer


def some_values(w: Writer) -> tuple[list[str], list[Shape]]:
    values = [w.value() for _ in range(w.number(1, 2))]
    return values, [w.shapes[v] for v in values]


def listed(names: Sequence[str]) -> str:
    return f"[{', '.join(names)}]"


def define(w: Writer, inputs: Sequence[Shape], outputs: Sequence[Shape]) -> str:
    """A function of arrays that returns a list. Its results may be repeated or passed through."""
    name, parameters = w.fresh("g"), [w.fresh("p", shape) for shape in inputs]
    with w.nested(f"def {name}({', '.join(parameters)}):", parameters):
        w.block(2)
        # The last statement always counts, or most would be dead.
        last = w.mean(w.scope[-1])
        results = [w.shaped(shape) for shape in outputs]
        results[0] = f"xp.sin({results[0]} + {last})"
        if len(set(outputs)) == 1 and w.flag():
            results.reverse()
        w.line(f"return {listed(results)}")
    return name


def call(w: Writer, expression: str, outputs: Sequence[Shape]) -> None:
    w.assign(expression + "[0]" * (len(outputs) == 1), *outputs)


def counted_loop(w: Writer) -> None:
    values, shapes = some_values(w)
    step, count = define(w, [(), *shapes], shapes), w.number(0, 3)
    if w.flag():
        loop = f"lax.fori_loop(0, {count}, lambda i, c: {step}(i * 0.5, *c), {listed(values)})"
    else:
        loop = f"repeat({count}, k, lambda i, c: {step}(i * 0.5, *c), {listed(values)})"
    call(w, loop, shapes)


def scan(w: Writer) -> None:
    values, shapes = some_values(w)
    xs, y = w.array(), w.random_shape(0, 1)
    if w.shapes[xs][0] > 7:
        xs = w.assign(f"{xs}[:7]")[0]
    length, *x = w.shapes[xs]
    step = define(w, [*shapes, tuple(x)], [*shapes, y])
    options = f"reverse={w.flag()}, checkpoint={w.pick([None, None, 'sqrt', 'log'])!r}"
    call(w, f"scan({step}, {listed(values)}, {xs}, {options})", [*shapes, (length, *y)])


def branch(w: Writer) -> None:
    values, shapes = some_values(w)
    outputs = some_values(w)[1]
    branches = [define(w, shapes, outputs) for _ in range(w.number(2, 3))]
    test = w.pick([f"xp.sum({w.value()}) > 0.123", "k > 0"])
    if len(branches) == 2:
        call(w, f"lax.cond({test}, {', '.join(branches + values)})", outputs)
    else:
        call(w, f"lax.switch(k + ({test}), {listed(branches)}, {', '.join(values)})", outputs)


def wrapped(w: Writer) -> None:
    values, shapes = some_values(w)
    outputs, wrapper = some_values(w)[1], w.pick(["ad.jit", "ad.checkpoint"])
    call(w, f"{wrapper}({define(w, shapes, outputs)})({', '.join(values)})", outputs)


def custom_rule(w: Writer) -> None:
    values, shapes = some_values(w)
    outputs, mode = some_values(w)[1], w.pick(["jvp", "vjp"])
    with w.restricted("is_closed"):
        function = define(w, shapes, outputs)
    call(w, f"doubled_slope({function}, '{mode}')({', '.join(values)})", outputs)


def mapped(w: Writer) -> None:
    x, other = w.array(), w.value()
    shape = w.shapes[x]
    axis, y = w.number(0, len(shape) - 1), w.random_shape(0, 2)
    function = define(w, [shape[:axis] + shape[axis + 1 :], w.shapes[other]], [y])
    at = w.number(0, len(y))
    mapping = f"ad.vmap({function}, ({axis}, None), {at})({x}, {other})"
    call(w, mapping, [(*y[:at], shape[axis], *y[at:])])


def derivative(w: Writer) -> None:
    values, shapes = some_values(w)
    y = w.shapes[w.value()]
    with w.restricted("is_smooth"):
        function = define(w, shapes, [y])
    if w.flag():
        tangents = [w.shaped(shape) for shape in shapes]
        call(w, f"ad.jvp({function}, {listed(values)}, {listed(tangents)})[1]", [y])
    else:
        call(w, f"ad.vjp({function}, {', '.join(values)})[1]([{w.shaped(y)}])", shapes)
