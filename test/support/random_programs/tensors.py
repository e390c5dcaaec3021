"""Statements that move the elements of tensors."""

import math

from .builder import Builder, Value, names, tensor_type, types


class Slice:
    """A random slice of `whole`, which may drop dimensions of size 1."""

    def __init__(self, b: Builder, whole: Value) -> None:
        self.b, self.whole, self.shape, self.groups = b, whole, [], [[]]
        offsets, self.sizes, strides, dims, kept = [], [], [], [], []
        for dim, n in enumerate(whole.shape):
            stride = b.random.randint(1, 2)
            size = b.random.randint(1, (n + stride - 1) // stride)
            is_dynamic = b.chance(b.dynamic_share)
            offsets.append(b.position(n - (size - 1) * stride))
            self.sizes.append(b.index(size) if is_dynamic else str(size))
            strides.append(str(stride))
            dims.append("?" if is_dynamic else size)
            if is_dynamic or size > 1 or b.chance(0.5):
                if kept:
                    self.groups.append([])
                kept.append(dims[-1])
                self.shape.append(size)
            self.groups[-1].append(dim)
        self.where = " ".join(f"[{', '.join(part)}]" for part in (offsets, self.sizes, strides))
        self.type = tensor_type(kept)
        # Stock MLIR can mistake which dimensions are dropped.
        self.full_type = tensor_type(dims) if b.is_plain and kept else self.type

    def extract(self) -> Value:
        op = f"tensor.extract_slice {self.whole.name}{self.where} : {self.whole.type} to"
        part = self.b.emit_tensor(op, self.full_type, self.shape)
        if self.full_type == self.type:
            return part
        op = f"tensor.collapse_shape {part.name} {self.groups} : {part.type} into"
        return self.b.emit_tensor(op, self.type, self.shape)

    def insert(self) -> Value:
        part = self.b.cast(self.b.with_shape(self.shape), self.type)
        if self.full_type != self.type:
            sizes = ", ".join(self.sizes)
            op = f"tensor.expand_shape {part.name} {self.groups} output_shape [{sizes}]"
            part = self.b.emit(f"{op} : {part.type} into {self.full_type}")
        op = f"tensor.insert_slice {part.name} into {self.whole.name}{self.where}"
        return self.b.emit_tensor(
            f"{op} : {self.full_type} into", self.whole.type, self.whole.shape
        )


def part(b: Builder) -> list[Value]:
    whole, kind = b.tensor(), b.random.randrange(4)
    if 0 in whole.shape:
        return []
    if kind == 0:
        return [b.gather(whole, [])]
    if kind == 1 or not whole.shape:
        position = ", ".join(map(b.position, whole.shape))
        op = f"tensor.insert {b.scalar().name} into {whole.name}[{position}] :"
        return [b.emit_tensor(op, whole.type, whole.shape)]
    return [Slice(b, whole).extract() if kind == 2 else Slice(b, whole).insert()]


def rearrange(b: Builder) -> list[Value]:
    old, kind = b.tensor(), b.random.randrange(3)
    if not old.shape:
        op = f"tensor.from_elements {names([b.scalar(), b.scalar()])} :"
        return [b.emit_tensor(op, "tensor<2xf64>", [2])]
    dims = old.dims
    if kind == 0:
        size = math.prod(old.shape)
        op = f"tensor.collapse_shape {old.name} [{list(range(len(dims)))}] : {old.type} into"
        return [b.emit_tensor(op, tensor_type(["?" if "?" in dims else size]), [size])]
    if kind == 1:
        shape, parts = [old.shape[0] * 2, *old.shape[1:]], [old, b.like(old)]
        type_ = tensor_type(["?" if dims[0] == "?" else shape[0], *dims[1:]])
        op = f"tensor.concat dim(0) {names(parts)} : ({types(parts)}) ->"
        return [b.emit_tensor(op, type_, shape)]
    low, high = ([b.random.randint(0, 1) for _ in dims] for _ in range(2))
    shape = [sum(parts) for parts in zip(low, old.shape, high, strict=True)]
    type_ = tensor_type(["?" if dim == "?" else n for dim, n in zip(dims, shape, strict=True)])
    padding = b.scalar() if b.chance(0.5) else b.emit("arith.constant 0.25 : f64")
    indices = ", ".join(f"{b.fresh().name}: index" for _ in dims)
    op = (
        f"tensor.pad {old.name} low{low} high{high}"
        f" {{ ^bb0({indices}): tensor.yield {padding.name} : f64 }} : {old.type} to"
    )
    return [b.emit_tensor(op, type_, shape)]


def reshape(b: Builder) -> list[Value]:
    old, kind = b.tensor(), b.random.randrange(3)
    if kind == 0 or not old.shape or 0 in old.shape:
        shape = b.random_shape()
        type_ = b.random_type(shape)
        sizes = b.dynamic_sizes(type_, shape)
        splat = f"tensor.splat {b.scalar().name}{f'[{sizes}]' if sizes else ''} :"
        return [b.emit_tensor(splat, type_, shape)]
    if kind == 1:
        shape = old.shape[::-1]
        listed = f"tensor<{len(shape)}xi64>"
        each = [b.emit(f"arith.index_cast {b.index(n)} : index to i64") for n in shape]
        sizes = b.emit(f"tensor.from_elements {names(each)} : {listed}")
        op = f"tensor.reshape {old.name}({sizes.name}) : ({old.type}, {listed}) ->"
        return [b.emit_tensor(op, tensor_type(old.dims[::-1]), shape)]
    inner = b.random.choice([n for n in range(1, old.shape[0] + 1) if old.shape[0] % n == 0])
    shape = [old.shape[0] // inner, inner, *old.shape[1:]]
    dims = ["?" if old.dims[0] == "?" else shape[0], inner, *old.dims[1:]]
    sizes = ", ".join(b.index(n) if d == "?" else str(n) for n, d in zip(shape, dims, strict=True))
    groups = [[0, 1], *([d] for d in range(2, len(shape)))]
    op = f"tensor.expand_shape {old.name} {groups} output_shape [{sizes}] : {old.type} into"
    return [b.emit_tensor(op, tensor_type(dims), shape)]


def by_indices(b: Builder) -> list[Value]:
    table, kind = b.tensor(), b.random.randrange(3)
    if not table.shape or 0 in table.shape:
        return []
    if kind == 0:
        updates, index = b.with_shape([b.random.choice(b.sizes)]), b.fresh().name
        op = f"ad.scatter_add {updates.name} into {table.name} {{ ^bb0({index}: index):"
        result = b.emit(op, table.type, table.shape)
        at = ", ".join(
            b.emit(f"arith.remui {index}, {b.index(n)} : index").name for n in table.shape
        )
        b.lines.append(
            f"ad.yield {at} : {', '.join(['index'] * len(table.shape))} }}"
            f" : {updates.type} into {table.type}"
        )
        return [result]
    dim = b.random.randrange(len(table.shape))
    draw, count = b.random.choices if kind == 1 else b.random.sample, min(table.shape[dim], 3)
    listed = f"tensor<{count}x1xindex>"
    rows = ", ".join(map(b.index, draw(range(table.shape[dim]), k=count)))
    at = b.emit(f"tensor.from_elements {rows} : {listed}").name
    shape, dims = ([count, *all_[:dim], *all_[dim + 1 :]] for all_ in (table.shape, table.dims))
    if kind == 1:
        op = f"tensor.gather {table.name}[{at}] gather_dims([{dim}]) : ({table.type}, {listed}) ->"
        return [b.emit_tensor(op, tensor_type(dims), shape)]
    new = b.cast(b.with_shape(shape), tensor_type(dims))
    op = (
        f"tensor.scatter {new.name} into {table.name}[{at}] scatter_dims([{dim}]) unique"
        f" : ({new.type}, {table.type}, {listed}) ->"
    )
    return [b.emit_tensor(op, table.type, table.shape)]


def pack(b: Builder) -> list[Value]:
    plain = b.tensor()
    if not 0 < len(plain.shape) < 4 or 0 in plain.shape:
        return []
    dim, tile = b.random.randrange(len(plain.shape)), b.random.randint(1, 3)
    shape = [*(-(-n // tile) if d == dim else n for d, n in enumerate(plain.shape)), tile]
    outer = ["?" if d == "?" else n for d, n in zip(plain.dims, shape, strict=False)]
    packed = b.cast(b.with_shape(shape), tensor_type([*outer, tile]))
    tiles = f"inner_dims_pos = [{dim}] inner_tiles = [{tile}]"
    if b.chance(0.5):
        op = f"linalg.unpack {packed.name} {tiles} into {plain.name} : {packed.type} ->"
        return [b.emit_tensor(op, plain.type, plain.shape)]
    op = (
        f"linalg.pack {plain.name} padding_value({b.scalar().name} : f64) {tiles}"
        f" into {packed.name} : {plain.type} ->"
    )
    return [b.emit_tensor(op, packed.type, shape)]
