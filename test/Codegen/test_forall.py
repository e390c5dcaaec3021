"""An `scf.forall` runs in lanes, and gives what its iterations give one by one."""

import platform

import numpy as np
import pytest

import mlir_ad as ad

NARROW = "x86-64-v3" if platform.machine() == "x86_64" else ""
COUNTS = (0, 1, 7, 16, 37)


@pytest.fixture(params=["", NARROW], ids=["host", "narrow"], autouse=True)
def cpu(request):
    with ad.config.override(cpu=request.param):
        yield


def over_rows(arguments, body, row="", element="f64"):
    """A function whose result has the value `%y` of `body` for each row `%i` of `%x`."""
    sizes = [size for size in row.split("x") if size]
    whole = f"tensor<{'x'.join(['?', *sizes, element])}>"
    part = f"tensor<{'x'.join([*sizes, element])}>"
    packed = "%part" if not sizes else "%y"
    first = arguments.split(":")[1].split(",")[0]
    constants = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(5))
    return ad.parse(f"""
        func.func @f({arguments}) -> {whole} {{
          {constants}
          %zero = arith.constant 0.0 : f64
          %one = arith.constant 1.0 : f64
          %n = tensor.dim %x, %c0 : {first}
          %empty = tensor.empty(%n) : {whole}
          %all = scf.forall (%i) in (%n) shared_outs(%out = %empty) -> {whole} {{
            {body}
            {"" if sizes else f"%part = tensor.from_elements %y : {part}"}
            scf.forall.in_parallel {{
              tensor.parallel_insert_slice {packed} into %out[%i{", 0" * len(sizes)}]
                  [{", ".join(["1", *sizes])}] [{", ".join("1" * (len(sizes) + 1))}]
                  : {part} into {whole}
            }}
          }}
          return %all : {whole}
        }}""").f


@pytest.mark.parametrize(
    ("length", "element", "dtype"),
    [(2, "f64", "f8"), (9, "f32", "f4"), (21, "f64", "f8"), (35, "i32", "i4"), (5, "i1", "?")],
)
def test_rows_are_transposed_in_and_out(length, element, dtype):
    row, whole = f"tensor<{length}x{element}>", f"tensor<?x{length}x{element}>"
    body = f"""
        %last = arith.constant {length - 1} : index
        %y = tensor.generate {{
        ^bb0(%j: index):
          %k = arith.subi %last, %j : index
          %element = tensor.extract %x[%i, %k] : {whole}
          tensor.yield %element : {element}
        }} : {row}"""
    reverse = over_rows(f"%x: {whole}", body, str(length), element)
    for count in COUNTS:
        x = np.random.default_rng(count).integers(0, 2 if dtype == "?" else 999, (count, length))
        np.testing.assert_array_equal(reverse(x.astype(dtype)), x[:, ::-1])


def test_two_counters_with_offsets_and_steps():
    module = ad.parse("""
        !t = tensor<?x7x3xf64>
        func.func @f(%x: !t, %end: index) -> !t {
          %y = scf.forall (%i, %j) = (1, 0) to (%end, 7) step (2, 3) shared_outs(%out = %x) -> !t {
            %row = tensor.extract_slice %out[%i, %j, 0] [1, 1, 3] [1, 1, 1] : !t to tensor<3xf64>
            %negated = arith.negf %row : tensor<3xf64>
            scf.forall.in_parallel {
              tensor.parallel_insert_slice %negated into %out[%i, %j, 0] [1, 1, 3] [1, 1, 1]
                  : tensor<3xf64> into !t
            }
          }
          return %y : !t
        }""")
    x = np.random.default_rng(0).normal(size=(12, 7, 3))
    for end in (-3, 1, 2, 9, 12):
        expected = x.copy()
        expected[1 : max(end, 0) : 2, ::3] *= -1
        np.testing.assert_array_equal(module.f(x, end), expected)
    with pytest.raises(IndexError, match="13 and 12"):
        module.f(x, 14)


def test_private_tensors_change_places_and_are_indexed_by_lane():
    """Lanes take different numbers of steps, and each step writes where the lane chooses."""
    body = """
        %a0 = tensor.extract_slice %x[%i, 0] [1, 4] [1, 1] : tensor<?x4xf64> to tensor<4xf64>
        %big = tensor.concat dim(0) %a0, %a0, %a0 : (tensor<4xf64>, tensor<4xf64>, tensor<4xf64>)
            -> tensor<12xf64>
        %ones = tensor.splat %one : tensor<12xf64>
        %steps = arith.remui %i, %c4 : index
        %y, %other = scf.for %k = %c0 to %steps step %c1 iter_args(%a = %big, %b = %ones)
            -> (tensor<12xf64>, tensor<12xf64>) {
          %sum = arith.addi %i, %k : index
          %at = arith.remui %sum, %c3 : index
          %old = tensor.extract %a[%at] : tensor<12xf64>
          %isLow = arith.cmpf olt, %old, %zero : f64
          %next = scf.if %isLow -> tensor<12xf64> {
            %changed = tensor.insert %old into %b[%k] : tensor<12xf64>
            scf.yield %changed : tensor<12xf64>
          } else {
            %changed = tensor.insert %zero into %b[%at] : tensor<12xf64>
            scf.yield %changed : tensor<12xf64>
          }
          scf.yield %next, %a : tensor<12xf64>, tensor<12xf64>
        }"""
    f = over_rows("%x: tensor<?x4xf64>", body, "12")
    x = np.random.default_rng(0).normal(size=(37, 4))
    expected = []
    for i, row in enumerate(x):
        a, b = np.tile(row, 3), np.ones(12)
        for k in range(i % 4):
            old = a[(i + k) % 3]
            b[k if old < 0 else (i + k) % 3] = min(old, 0)
            a, b = b, a
        expected.append(a)
    np.testing.assert_array_equal(f(x), expected)


GUARDED = """
    %k = tensor.extract %x[%i] : tensor<?xi64>
    %none = arith.constant 0 : i64
    %unit = arith.constant 1 : i64
    %isOn = tensor.extract %on[%i] : tensor<?xi1>
    %y = scf.if %isOn -> i64 {{
      {}
      scf.yield %r : i64
    }} else {{
      scf.yield %none : i64
    }}"""


@pytest.mark.parametrize(
    ("risky", "value", "error"),
    [
        ("%r = arith.divsi %k, %k : i64", 1, ZeroDivisionError),
        (
            """%isFine = arith.cmpi ne, %k, %none : i64
            cf.assert %isFine, "zero"
            %r = arith.minsi %k, %unit : i64""",
            1,
            AssertionError,
        ),
        (
            """%before = arith.subi %k, %unit : i64
            %at = arith.index_cast %before : i64 to index
            %flag = tensor.extract %on[%at] : tensor<?xi1>
            %r = arith.extui %flag : i1 to i64""",
            1,
            IndexError,
        ),
        (
            """%r = scf.while (%a = %k) : (i64) -> i64 {
              %goesOn = arith.cmpi ne, %a, %unit : i64
              scf.condition(%goesOn) %a : i64
            } do {
            ^bb0(%a: i64):
              %half = arith.shrui %a, %unit : i64
              scf.yield %half : i64
            }""",
            1,
            None,
        ),
    ],
    ids=["division", "assertion", "index", "endless loop"],
)
def test_lane_that_is_off_does_no_harm(risky, value, error):
    f = over_rows("%x: tensor<?xi64>, %on: tensor<?xi1>", GUARDED.format(risky), element="i64")
    k = np.array([3, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 3])
    np.testing.assert_array_equal(f(k, k > 0), np.where(k > 0, value, 0))
    if error:
        with pytest.raises(error):
            f(k, np.ones(len(k), bool))


def test_tensor_that_grows_by_lane():
    """The longest lanes outgrow the first stack several times, in each of two tasks."""
    body = """
        %length = tensor.extract %x[%i] : tensor<?xindex>
        %start = tensor.empty(%length) : tensor<?xindex>
        %list = scf.for %k = %c0 to %length step %c1 iter_args(%a = %start) -> tensor<?xindex> {
          %term = arith.addi %k, %i : index
          %next = tensor.insert %term into %a[%k] : tensor<?xindex>
          scf.yield %next : tensor<?xindex>
        }
        %y = scf.for %k = %c0 to %length step %c1 iter_args(%sum = %c0) -> index {
          %term = tensor.extract %list[%k] : tensor<?xindex>
          %next = arith.addi %sum, %term : index
          scf.yield %next : index
        }"""
    f = over_rows("%x: tensor<?xindex>", body, element="index")
    lengths = np.arange(5003) % 11
    lengths[[40, 2000, 5002]] = 300, 9000, 70_000
    expected = lengths * (lengths - 1) // 2 + lengths * np.arange(5003)
    np.testing.assert_array_equal(f(lengths), expected)


def test_structured_ops_with_a_shared_matrix():
    body = """
        %a = tensor.extract_slice %x[%i, 0, 0] [1, 3, 7] [1, 1, 1]
            : tensor<?x3x7xf64> to tensor<3x7xf64>
        %room = tensor.empty() : tensor<3x7xf64>
        %zeros = linalg.fill ins(%zero : f64) outs(%room : tensor<3x7xf64>) -> tensor<3x7xf64>
        %product = linalg.matmul ins(%a, %w : tensor<3x7xf64>, tensor<7x7xf64>)
            outs(%zeros : tensor<3x7xf64>) -> tensor<3x7xf64>
        %twice = linalg.matmul ins(%product, %w : tensor<3x7xf64>, tensor<7x7xf64>)
            outs(%product : tensor<3x7xf64>) -> tensor<3x7xf64>
        %flat = tensor.collapse_shape %twice [[0, 1]] : tensor<3x7xf64> into tensor<21xf64>
        %y = tensor.pad %flat low[1] high[2] {
        ^bb0(%at: index):
          tensor.yield %one : f64
        } : tensor<21xf64> to tensor<24xf64>"""
    f = over_rows("%x: tensor<?x3x7xf64>, %w: tensor<7x7xf64>", body, "24")
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(19, 3, 7)), rng.normal(size=(7, 7))
    expected = np.pad((x @ w @ w + x @ w).reshape(19, 21), [(0, 0), (1, 2)], constant_values=1)
    np.testing.assert_allclose(f(x, w), expected, atol=1e-13)
