"""`linalg.generic` with random indexing maps, bodies and reductions."""

from collections.abc import Sequence

from .builder import Builder, Value, names, types
from .elementwise import expression


def access(b: Builder, loops: Sequence[int], is_simple: bool) -> tuple[list[str], list[int]]:
    """The results of an indexing map, and the shape of a tensor that it stays within."""
    results, shape = [], []
    for d in b.random.sample(range(len(loops)), b.random.randint(0, min(3, len(loops)))):
        last, other = loops[d] - 1, b.random.randrange(len(loops))
        a, k, c = (
            b.random.randint(1, 3),
            b.random.randint(1, 2),
            b.random.randint(0, 1),
        )
        choices = [
            (f"d{d} * {a + 1} + {c}", last * (a + 1) + c),
            (f"{last + c} - d{d}", last + c),
            (f"{c}", c),
            (f"d{d} floordiv 2", last // 2),
            (f"d{other}", None),
        ]
        if other != d:
            reach = last * a + (loops[other] - 1) * k + c
            choices += [(f"d{d} * {a} + d{other} * {k} + {c}", reach)] * 4
            choices += [
                (
                    f"d{d} * {loops[other] + 1} + d{other}",
                    last * (loops[other] + 1) + loops[other] - 1,
                )
            ]
            if loops[other] > 1:
                choices += [(f"d{d} * {loops[other]} + d{other}", loops[d] * loops[other] - 1)]
        result, reach = (
            (f"d{d}", None)
            if is_simple or 0 in loops or b.chance(0.5)
            else b.random.choice(choices)
        )
        results.append(result)
        shape.append(loops[int(result[1:])] if reach is None else reach + b.random.randint(1, 2))
    return results, shape


def combine(b: Builder, running: Value, term: Value, others: list[Value], is_new: bool) -> Value:
    # Stock bufferization loses the unwritten elements of a shared `outs` that is never read.
    last = "last" if is_new else "general"
    kind = b.random.choice(["add"] * 5 + ["max", "min", "sub", "product", last, "general"])
    if kind == "general":
        return b.apply("math.sin", expression(b, [running, term, b.random.choice(others)]))
    if kind == "product":
        return b.apply("arith.mulf", running, b.apply("math.cos", term))
    ops = {
        "add": "arith.addf",
        "max": "arith.maximumf",
        "min": "arith.minimumf",
        "sub": "arith.subf",
    }
    if kind != "last":
        return b.apply(ops[kind], *b.random.sample([running, term], 2))
    if not b.is_plain:
        return term
    # Even the elements of a new one are lost when it is copied, so it is read in vain.
    never = b.emit(f"arith.cmpf uno, {running.name}, {running.name} : f64")
    return b.emit(f"arith.select {never.name}, {running.name}, {term.name} : f64")


def structured(b: Builder) -> list[Value]:
    loops = [
        *b.tensor().shape,
        *b.random.choices(b.sizes, k=b.random.randint(0, 2)),
    ][:4]
    everything = [f"d{d}" for d in range(len(loops))]
    inputs = [access(b, loops, b.chance(0.4)) for _ in range(b.random.randint(1, 3))]
    outputs = [
        (everything, loops) if b.chance(0.25) else access(b, loops, b.chance(0.8))
        for _ in range(b.random.choice([1, 1, 1, 2]))
    ]
    unsized = [d for d in everything if not any(d in r for r, _ in inputs + outputs)]
    if unsized:
        inputs.append((unsized, [loops[int(d[1:])] for d in unsized]))
    ins = [b.with_shape(shape) for _, shape in inputs]
    are_new = [b.chance(0.6) for _ in outputs]
    outs = [
        b.filled(shape) if is_new else b.with_shape(shape)
        for (_, shape), is_new in zip(outputs, are_new, strict=True)
    ]
    maps = ", ".join(
        f"affine_map<({', '.join(everything)}) -> ({', '.join(r)})>" for r, _ in inputs + outputs
    )
    kinds = ", ".join(
        '"parallel"' if all(d in r for r, _ in outputs) else '"reduction"' for d in everything
    )
    results, elements, running = (
        [b.fresh(v) for v in outs],
        [b.fresh() for _ in ins],
        [b.fresh() for _ in outs],
    )
    b.lines += [
        f"{names(results)} = linalg.generic {{indexing_maps = [{maps}],",
        f"iterator_types = [{kinds}]}}",
        f"ins({names(ins)} : {types(ins)}) outs({names(outs)} : {types(outs)}) {{",
        f"^bb0({', '.join(f'{v.name}: f64' for v in elements + running)}):",
    ]
    indices = [b.emit(f"linalg.index {d} : index").name for d in range(len(loops))]
    yielded = [
        combine(b, own, term(b, elements, indices), running, is_new)
        for own, is_new in zip(running, are_new, strict=True)
    ]
    b.lines.append(f"linalg.yield {names(yielded)} : {types(yielded)} }} -> ({types(outs)})")
    if not b.is_plain:
        return results
    # Stock bufferization takes the size of a result with a map such as `i + j` from the loops.
    return [
        b.emit_tensor(f"bufferization.alloc_tensor() copy({v.name}) :", v.type, v.shape)
        for v in results
    ]


def term(b: Builder, elements: list[Value], indices: list[str]) -> Value:
    if b.chance(0.3):
        return b.apply("arith.mulf", *elements[:2]) if len(elements) > 1 else elements[0]
    leaves, table = list(elements), b.tensor()
    if b.chance(0.3):
        leaves.append(b.scalar())
    if b.chance(0.25) and 0 not in table.shape:
        leaves.append(b.gather(table, indices))
    if indices and b.chance(0.2):
        whole = b.emit(f"arith.index_cast {b.random.choice(indices)} : index to i64")
        leaves.append(b.apply("math.cos", b.emit(f"arith.sitofp {whole.name} : i64 to f64")))
    value = expression(b, leaves)
    if b.chance(0.1):
        test, result = (
            b.emit(f"arith.cmpf ogt, {value.name}, {b.threshold()} : f64"),
            b.fresh(),
        )
        b.lines.append(f"{result.name} = scf.if {test.name} -> f64 {{")
        b.lines.append(f"scf.yield {b.apply('math.sqrt', value).name} : f64 }} else {{")
        other = b.gather(table, indices) if 0 not in table.shape and b.chance(0.5) else leaves[0]
        b.lines.append(f"scf.yield {other.name} : f64 }}")
        return result
    return value
