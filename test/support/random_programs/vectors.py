"""A statement that reads a vector from a tensor, works on it and writes it back."""

import re

from .builder import Builder, Value

# Each makes %out from %in, both of type !V, and may use the scalar %s and the index %i.
STEPS = [
    "%out = math.sin %in : !V",
    "%a = vector.broadcast %s : f64 to !V; %out = vector.fma %in, %a, %in : !V",
    "%out = vector.shuffle %in, %in [5, 0, 0, 3] : !V, !V",
    "%a = vector.extract %in[%i] : f64 from !V; %out = vector.insert %a, %in[1] : f64 into !V",
    "%a:4 = vector.to_elements %in : !V; %out = vector.from_elements %a#2, %s, %a#2, %a#0 : !V",
    "%a, %b = vector.deinterleave %in : !V -> !H; %out = vector.interleave %b, %a : !H -> !V",
    "%a = vector.shape_cast %in : !V to !M; %b = vector.transpose %a, [1, 0] : !M to !M;"
    "%out = vector.shape_cast %b : !M to !V",
    "%a = vector.extract_strided_slice %in {offsets = [2], sizes = [2], strides = [1]} : !V to !H;"
    "%out = vector.insert_strided_slice %a, %in {offsets = [1], strides = [1]} : !H into !V",
    "%a, %b = vector.deinterleave %in : !V -> !H; %c = vector.outerproduct %a, %b : !H, !H;"
    "%out = vector.shape_cast %c : !M to !V",
    "%a, %b = vector.deinterleave %in : !V -> !H; %c = vector.shape_cast %in : !V to !M;"
    "%d = vector.multi_reduction <KIND>, %c, %a [1] : !M to !H;"
    "%out = vector.interleave %d, %b : !H -> !V",
    "%a, %b = vector.deinterleave %in : !V -> !H; %c = vector.shape_cast %in : !V to !M;"
    "%d = vector.contract {indexing_maps = [affine_map<(m, k) -> (m, k)>,"
    "affine_map<(m, k) -> (k)>, affine_map<(m, k) -> (m)>],"
    'iterator_types = ["parallel", "reduction"]} %c, %a, %b : !M, !H into !H;'
    "%out = vector.interleave %d, %b : !H -> !V",
]
TYPES = {"!V": "vector<4xf64>", "!H": "vector<2xf64>", "!M": "vector<2x2xf64>"}


def apply_step(b: Builder, vector: str, kind: str) -> str:
    words = {**TYPES, "KIND": kind, ";": "\n", "%in": vector}
    words |= {"%s": b.scalar().name, "%i": b.position(4)}
    words |= {f"%{name}": b.fresh().name for name in ("a", "b", "c", "d", "out")}
    b.lines.append(re.sub(r"[%!]\w+|KIND|;", lambda word: words[word[0]], b.random.choice(STEPS)))
    return words["%out"]


def through_vector(b: Builder) -> list[Value]:
    row, type_ = b.with_shape([b.random.randint(3, 5)]), TYPES["!V"]
    kind = b.random.choice(["add", "mul", "maximumf", "minnumf"])
    read = f"vector.transfer_read {row.name}[{b.position(2)}], {b.scalar().name}"
    vector = b.emit(f"{read} : {row.type}, {type_}").name
    for _ in range(b.random.randint(1, 2)):
        vector = apply_step(b, vector, kind)
    write = f"vector.transfer_write {vector}, {row.name}[{b.position(2)}] : {type_},"
    return [
        b.emit(f"vector.reduction <{kind}>, {vector} : {type_} into f64"),
        b.emit_tensor(write, row.type, row.shape),
    ]
