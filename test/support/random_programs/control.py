"""Loops and branches."""

from collections.abc import Sequence

from .builder import Builder, Value, names, tensor_type, types


def body(b: Builder, models: Sequence[Value]) -> list[Value]:
    """Some statements, then a value like each model. Half are bounded, so that loops are."""
    b.block(b.random.randint(1, 2))
    values = [b.like(model) for model in models]
    return [b.apply("math.sin", v) if b.chance(0.5) else v for v in values]


def case(b: Builder, opening: str, results: Sequence[Value]) -> None:
    b.lines.append(opening + " {")
    with b.nested():
        b.lines.append(f"scf.yield {names(body(b, results))} : {types(results)} }}")


def some_values(b: Builder) -> list[Value]:
    return [b.recent(b.scope) for _ in range(b.random.randint(1, 3))]


def for_loop(b: Builder) -> list[Value]:
    inits, step = some_values(b), b.fresh().name
    carries, results = [b.fresh(v) for v in inits], [b.fresh(v) for v in inits]
    lower, stride = (
        b.index(b.random.randint(0, 1)),
        b.index(b.random.choice([1, 1, 2])),
    )
    upper = b.position(4) if b.chance(0.4) else b.index(b.random.randint(2, 5))
    pairs = ", ".join(f"{c.name} = {i.name}" for c, i in zip(carries, inits, strict=True))
    b.lines.append(
        f"{names(results)} = scf.for {step} = {lower} to {upper} step {stride}"
        f" iter_args({pairs}) -> ({types(inits)}) {{"
    )
    with b.nested(*carries, induction=step):
        b.lines.append(f"scf.yield {names(body(b, inits))} : {types(inits)} }}")
    if b.chance(0.2):
        b.lines.append(f'{{ad.checkpoint = "{b.random.choice(["sqrt", "log"])}"}}')
    return results


def while_loop(b: Builder) -> list[Value]:
    inits, passed = some_values(b), some_values(b)
    first, second = (Value(b.fresh().name, "index") for _ in range(2))
    before, after, results = ([b.fresh(v) for v in vs] for vs in (inits, passed, passed))
    limit, zero, one = b.position(4), b.index(0), b.index(1)
    pairs = ", ".join(f"{c.name} = {i.name}" for c, i in zip(before, inits, strict=True))
    b.lines.append(
        f"{b.fresh().name}, {names(results)} = scf.while ({first.name} = {zero}, {pairs})"
        f" : (index, {types(inits)}) -> (index, {types(passed)}) {{"
    )
    with b.nested(*before, induction=first.name):
        values = [first, *body(b, passed)]
        more = b.emit(f"arith.cmpi ult, {first.name}, {limit} : index")
        b.lines.append(f"scf.condition({more.name}) {names(values)} : {types(values)} }} do {{")
    b.lines.append(f"^bb0({', '.join(f'{v.name}: {v.type}' for v in [second, *after])}):")
    with b.nested(*after, induction=second.name):
        values = [
            b.emit(f"arith.addi {second.name}, {one} : index", "index"),
            *body(b, inits),
        ]
        b.lines.append(f"scf.yield {names(values)} : {types(values)} }}")
    return results


def branch(b: Builder) -> list[Value]:
    results = [b.fresh(v) for v in some_values(b)]
    if b.chance(0.5):
        tensor = b.tensor()
        rank = b.emit(f"tensor.rank {tensor.name} : {tensor.type}").name
        other = rank if b.chance(0.2) else b.index(0)
        test = b.emit(f"arith.cmpi eq, {b.position(2)}, {other} : index")
    else:
        test = b.emit(f"arith.cmpf ogt, {b.scalar().name}, {b.threshold()} : f64")
    case(b, f"{names(results)} = scf.if {test.name} -> ({types(results)})", results)
    case(b, "else", results)
    return results


def switch(b: Builder) -> list[Value]:
    results = [b.fresh(v) for v in some_values(b)]
    op, regions = ("scf.execute_region", [""])
    if b.chance(0.7):
        op, regions = f"scf.index_switch {b.position(3)}", ["case 1", "default"]
    listed = f"({types(results)})" if regions == [""] else types(results)
    b.lines.append(f"{names(results)} = {op} -> {listed}")
    for region in regions:
        case(b, region, results)
    return results


def parallel_loop(b: Builder) -> list[Value]:
    whole, step = b.tensor(), b.fresh().name
    if whole.shape and 0 not in whole.shape and b.chance(0.6):
        result, shared = b.fresh(whole), b.fresh().name
        rest = [b.index(n) if d == "?" else d for n, d in zip(whole.shape, whole.dims, strict=True)]
        parts = ([step, *["0"] * len(rest[1:])], ["1", *rest[1:]], ["1"] * len(rest))
        where = " ".join(f"[{', '.join(part)}]" for part in parts)
        b.lines.append(
            f"{result.name} = scf.forall ({step}) in ({rest[0]})"
            f" shared_outs({shared} = {whole.name}) -> {whole.type} {{"
        )
        row = b.emit_tensor(
            f"tensor.extract_slice {shared}{where} : {whole.type} to",
            tensor_type([1, *whole.dims[1:]]),
            [1, *whole.shape[1:]],
        )
        with b.nested(row, induction=step):
            b.lines.append(
                f"scf.forall.in_parallel {{ tensor.parallel_insert_slice {body(b, [row])[0].name}"
                f" into {shared}{where} : {row.type} into {whole.type} }} }}"
            )
        return [result]
    start, first, second = b.scalar(), b.fresh(), b.fresh()
    bounds = f"({b.index(0)}) to ({b.position(4)}) step ({b.index(1)})"
    result = b.emit(f"scf.parallel ({step}) = {bounds} init({start.name}) -> f64 {{")
    with b.nested(induction=step):
        term = body(b, [start])[0]
    b.lines.append(f"scf.reduce({term.name} : f64) {{ ^bb0({first.name}: f64, {second.name}: f64):")
    combined = b.apply(f"arith.{b.random.choice(['addf', 'mulf', 'maximumf'])}", first, second)
    b.lines.append(f"scf.reduce.return {combined.name} : f64 }} }}")
    return [result]
