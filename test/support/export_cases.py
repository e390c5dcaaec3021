"""Programs whose adjoints `--ad-differentiate` gives other forms, with those adjoints in NumPy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

RANDOM = np.random.default_rng(0)


@dataclass
class Case:
    text: str
    #: The arguments of `@f_vjp`, and the cotangents that it must end with.
    args: list[np.ndarray]
    cotangents: list[np.ndarray]
    #: The `scf` loops that the derivative holds.
    loops: set[str]


def draw(shape: Sequence[int]) -> np.ndarray:
    return RANDOM.integers(-8, 9, shape).astype("f4")


def spell(shape: Sequence[object], element: str = "f32") -> str:
    return f"tensor<{'x'.join([*map(str, shape), element])}>"


def gather(
    table: Sequence[int],
    shape: Sequence[int],
    position: Sequence[str],
    loops: str = "",
    is_static: bool = False,
    is_dynamic: bool = False,
) -> Case:
    """Each index of `position` is a loop, as in "j", or a random function of some, as in "(ij)"."""
    names = "ijkl"[: len(shape)]
    grid = dict(zip(names, np.indices(shape), strict=True))
    result = spell(["?", *shape[1:]] if is_dynamic else shape)
    arguments, head, body, arrays, indices = [f"%x: {spell(table)}"], [], [], [], []
    for dim, index in enumerate(position):
        if index in grid:
            body.append(f"%p{dim} = linalg.index {names.index(index)} : index")
            indices.append(grid[index])
            continue
        over = index.strip("()")
        values = RANDOM.integers(table[dim], size=[shape[names.index(n)] for n in over], dtype="i4")
        type_ = spell(values.shape, "i32")
        if is_static:
            head.append(f"%t{dim} = arith.constant dense<{values.tolist()}> : {type_}")
        else:
            arguments.append(f"%t{dim}: {type_}")
            arrays.append(values)
        body.append(
            f"%e{dim} = tensor.extract %t{dim}[{', '.join(f'%{n}' for n in over)}] : {type_}"
        )
        body.append(f"%p{dim} = arith.index_cast %e{dim} : i32 to index")
        indices.append(values[tuple(grid[n] for n in over)])
    dims, newline = ", ".join(names), "\n"
    text = f"""
    func.func @f({", ".join(arguments)}, %like: {result}) -> {result} {{
      {newline.join(head)}
      %y = linalg.generic {{indexing_maps = [affine_map<({dims}) -> ({dims})>],
          iterator_types = [{", ".join(['"parallel"'] * len(shape))}]}} outs(%like : {result}) {{
      ^bb0(%out: f32):
        {newline.join(f"%{n} = linalg.index {loop} : index" for loop, n in enumerate(names))}
        {newline.join(body)}
        %v = tensor.extract %x[{", ".join(f"%p{d}" for d in range(len(table)))}] : {spell(table)}
        linalg.yield %v : f32
      }} -> {result}
      return %y : {result}
    }}"""
    seed, sums = draw(shape), np.zeros(table, "f4")
    np.add.at(sums, tuple(np.broadcast_to(i, shape) for i in indices), seed)
    return Case(text, [draw(table), *arrays, seed, seed], [sums, 0 * seed], set(loops.split()))


def contraction(lhs: str, rhs: str, result: str, **sizes: int) -> Case:
    """Each operand is a list of indices, such as "n, c, 2 * i + k". Loops go in `sizes`' order."""
    grid = dict(zip(sizes, np.indices(list(sizes.values())), strict=True))
    places = [eval(f"({operand},)" if operand else "()", grid) for operand in (lhs, rhs, result)]
    a, b, seed = (draw([index.max() + 1 for index in place]) for place in places)
    maps = [f"affine_map<({', '.join(sizes)}) -> ({operand})>" for operand in (lhs, rhs, result)]
    kinds = ['"parallel"' if loop in result else '"reduction"' for loop in sizes]
    types = [spell(array.shape) for array in (a, b, seed)]
    text = f"""
    func.func @f(%a: {types[0]}, %b: {types[1]}) -> {types[2]} {{
      %zero = arith.constant 0.0 : f32
      %empty = tensor.empty() : {types[2]}
      %start = linalg.fill ins(%zero : f32) outs(%empty : {types[2]}) -> {types[2]}
      %y = linalg.generic {{indexing_maps = [{", ".join(maps)}],
          iterator_types = [{", ".join(kinds)}]}}
          ins(%a, %b : {types[0]}, {types[1]}) outs(%start : {types[2]}) {{
      ^bb0(%l: f32, %r: f32, %sum: f32):
        %term = arith.mulf %l, %r : f32
        %next = arith.addf %sum, %term : f32
        linalg.yield %next : f32
      }} -> {types[2]}
      return %y : {types[2]}
    }}"""
    y, da, db = np.zeros_like(seed), np.zeros_like(a), np.zeros_like(b)
    np.add.at(y, places[2], a[places[0]] * b[places[1]])
    np.add.at(da, places[0], seed[places[2]] * b[places[1]])
    np.add.at(db, places[1], seed[places[2]] * a[places[0]])
    return Case(text, [a, b, seed], [y, da, db], set())


def overlapping_pooling() -> Case:
    text = """
    func.func @f(%x: tensor<1x2x7x7xf32>) -> tensor<1x2x3x3xf32> {
      %start = arith.constant dense<-1000.0> : tensor<1x2x3x3xf32>
      %window = tensor.empty() : tensor<3x3xf32>
      %y = linalg.pooling_nchw_max {strides = dense<2> : vector<2xi64>}
          ins(%x, %window : tensor<1x2x7x7xf32>, tensor<3x3xf32>)
          outs(%start : tensor<1x2x3x3xf32>) -> tensor<1x2x3x3xf32>
      return %y : tensor<1x2x3x3xf32>
    }"""
    x, seed = RANDOM.permutation(98).astype("f4").reshape(1, 2, 7, 7), draw((1, 2, 3, 3))
    dx = np.zeros_like(x)
    for c, i, j in np.ndindex(2, 3, 3):
        window = np.s_[0, c, 2 * i : 2 * i + 3, 2 * j : 2 * j + 3]
        dx[window] += seed[0, c, i, j] * (x[window] == x[window].max())
    return Case(text, [x, seed], [dx], set())


def padded_convolution() -> Case:
    text = """
    func.func @f(%x: tensor<2x6x3xf32>, %w: tensor<4x3x2xf32>) -> tensor<2x6x2xf32> {
      %zero = arith.constant 0.0 : f32
      %start = arith.constant dense<0.0> : tensor<2x6x2xf32>
      %padded = tensor.pad %x low[0, 1, 0] high[0, 2, 0] {
      ^bb0(%n: index, %i: index, %c: index):
        tensor.yield %zero : f32
      } : tensor<2x6x3xf32> to tensor<2x9x3xf32>
      %y = linalg.conv_1d_nwc_wcf ins(%padded, %w : tensor<2x9x3xf32>, tensor<4x3x2xf32>)
          outs(%start : tensor<2x6x2xf32>) -> tensor<2x6x2xf32>
      return %y : tensor<2x6x2xf32>
    }"""
    x, w, seed = draw((2, 6, 3)), draw((4, 3, 2)), draw((2, 6, 2))
    padded = np.pad(x, [(0, 0), (1, 2), (0, 0)])
    dx, dw = np.zeros_like(padded), np.zeros_like(w)
    for tap in range(4):
        dx[:, tap : tap + 6] += seed @ w[tap].T
        dw[tap] = np.einsum("nic,nif->cf", padded[:, tap : tap + 6], seed)
    return Case(text, [x, w, seed], [dx[:, 1:7], dw], set())


def guarded_gather() -> Case:
    text = """
    func.func @f(%x: tensor<4x3xf32>, %rows: tensor<5xi32>) -> tensor<5x3xf32> {
      %zero = arith.constant 0.0 : f32
      %count = arith.constant 4 : index
      %y = tensor.generate {
      ^bb0(%i: index, %j: index):
        %word = tensor.extract %rows[%i] : tensor<5xi32>
        %row = arith.index_cast %word : i32 to index
        %is_inside = arith.cmpi ult, %row, %count : index
        %v = scf.if %is_inside -> f32 {
          %element = tensor.extract %x[%row, %j] : tensor<4x3xf32>
          scf.yield %element : f32
        } else {
          scf.yield %zero : f32
        }
        tensor.yield %v : f32
      } : tensor<5x3xf32>
      return %y : tensor<5x3xf32>
    }"""
    seed = draw((5, 3))
    dx = np.array([0 * seed[0], seed[4], 0 * seed[0], seed[0] + seed[2]])
    return Case(text, [draw((4, 3)), np.int32([3, -1, 3, 10**6, 1]), seed], [dx], set())


CASES: dict[str, Callable[[], Case]] = {
    "labels": lambda: gather((6, 40), (6,), ["i", "(i)"]),
    "few_rows": lambda: gather((4, 3), (20, 3), ["(i)", "j"]),
    "embedding": lambda: gather((30, 4), (3, 9, 4), ["(ij)", "k"], "while"),
    "columns": lambda: gather((3, 30), (20, 3), ["j", "(i)"], "while"),
    "along_an_axis": lambda: gather((3, 20), (3, 25), ["i", "(ij)"], "while"),
    "pairs": lambda: gather((5, 6), (40,), ["(i)", "(i)"], "while"),
    "separable": lambda: gather((2, 5, 20), (2, 7, 30), ["i", "(j)", "(k)"], "while"),
    "first_columns": lambda: gather((4, 5), (6, 3), ["(i)", "j"]),
    "one_row": lambda: gather((40, 3), (2, 3), ["()", "j"]),
    "diagonal": lambda: gather((4, 4), (4,), ["i", "i"]),
    "static": lambda: gather((2, 20, 20), (2, 40, 30), ["i", "(j)", "(k)"], is_static=True),
    "static_by_row": lambda: gather((3, 20), (3, 25), ["i", "(ij)"], is_static=True),
    "many": lambda: gather((40, 2), (2100, 2), ["(i)", "j"], "for"),
    "many_pairs": lambda: gather((8, 9), (2100,), ["(i)", "(i)"], "for"),
    "dynamic": lambda: gather((30, 4), (20, 4), ["(i)", "j"], "for", is_dynamic=True),
    "dynamic_labels": lambda: gather((6, 40), (6,), ["i", "(i)"], is_dynamic=True),
    "guarded": guarded_gather,
    "matmul": lambda: contraction("m, k", "k, n", "m, n", m=3, n=3, k=3),
    "transposed_matmul": lambda: contraction("k, m", "n, k", "n, m", k=3, m=3, n=3),
    "one_row_matmul": lambda: contraction("m, k", "k, n", "m, n", m=1, n=3, k=4),
    "matvec": lambda: contraction("m, k", "k", "m", m=3, k=3),
    "batch_matvec": lambda: contraction("b, m, k", "b, k", "b, m", b=3, m=3, k=3),
    "heads": lambda: contraction("b, q, h, d", "b, k, h, d", "b, h, q, k", b=2, h=2, q=3, k=3, d=3),
    "strided_ncw": lambda: contraction(
        "n, c, 2 * i + k", "f, c, k", "n, f, i", n=2, f=4, i=4, c=3, k=3
    ),
    "dilated_nhwc": lambda: contraction(
        "n, i + 2 * k, 3 * j + l, c", "k, l, c, f", "n, i, j, f", n=2, i=4, j=3, f=2, k=2, l=3, c=2
    ),
    "depthwise": lambda: contraction(
        "n, g, 2 * i + k, j + l", "g, k, l", "n, g, i, j", n=2, g=3, i=4, j=4, k=3, l=2
    ),
    "grouped": lambda: contraction(
        "n, g, c, i + k, j + l",
        "g, f, c, k, l",
        "n, g, f, i, j",
        **dict.fromkeys("ngfckl", 2),
        i=3,
        j=3,
    ),
    "padded": padded_convolution,
    "overlapping_pooling": overlapping_pooling,
}
