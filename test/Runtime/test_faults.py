"""A fault at run time is an exception, and the next call works."""

import numpy as np
import pytest

import mlir_ad as ad


@pytest.fixture(params=[True, False], ids=["tuned", "plain"], autouse=True)
def each_back_end(request):
    with ad.config.override(optimize=request.param):
        yield


def test_sizes_that_disagree():
    add = ad.parse("""
      func.func @f(%a: tensor<?xf64>, %b: tensor<?xf64>) -> tensor<?xf64> {
        %c = arith.addf %a, %b : tensor<?xf64>
        return %c : tensor<?xf64>
      }""").f
    with pytest.raises(ValueError, match=r":3:14: .*(3 and 4|4 and 3)"):
        add(np.ones(3), np.ones(4))
    assert add(np.ones(2), np.ones(2)).tolist() == [2, 2]


@pytest.mark.parametrize("count", [1, 37, 300_000])
@pytest.mark.parametrize("index", [-1, 5, 2**40])
def test_gather_and_scatter_out_of_range(index, count):
    gather = ad.parse("""
      func.func @f(%x: tensor<?xf64>, %at: tensor<?xindex>) -> tensor<?xf64> {
        %c0 = arith.constant 0 : index
        %n = tensor.dim %at, %c0 : tensor<?xindex>
        %y = tensor.generate %n {
        ^bb0(%i: index):
          %j = tensor.extract %at[%i] : tensor<?xindex>
          %e = tensor.extract %x[%j] : tensor<?xf64>
          tensor.yield %e : f64
        } : tensor<?xf64>
        return %y : tensor<?xf64>
      }""").f
    good, x = np.arange(count) % 5, np.arange(5.0)
    bad = np.append(good[:-1], index)
    scatter = ad.jit(lambda at: ad.vjp(lambda x: gather(x, at), x)[1](np.ones(count))[0])
    with pytest.raises(IndexError, match=f":8:16: .* {index} and 5"):
        gather(x, bad)
    with pytest.raises(IndexError, match=f"{index} and 5"):
        scatter(bad)
    np.testing.assert_array_equal(gather(x, good), good)
    np.testing.assert_array_equal(scatter(good), np.bincount(good, minlength=5))


def test_failed_assertion_keeps_its_text():
    checked = ad.parse("""
      func.func @f(%x: f64) -> f64 {
        %zero = arith.constant 0.0 : f64
        %ok = arith.cmpf ogt, %x, %zero : f64
        cf.assert %ok, "x must be 100%s \\"positive\\""
        return %x : f64
      }""").f
    with pytest.raises(AssertionError, match='x must be 100%s "positive"'):
        checked(-1.0)
    assert checked(2.0) == 2


@pytest.mark.parametrize("op", ["divsi", "remsi", "floordivsi", "ceildivsi"])
def test_integer_division(op):
    divide = ad.parse(f"""
      func.func @f(%a: tensor<?xi32>, %b: tensor<?xi32>) -> tensor<?xi32> {{
        %c = arith.{op} %a, %b : tensor<?xi32>
        return %c : tensor<?xi32>
      }}""").f
    with pytest.raises(ZeroDivisionError):
        divide(np.int32([1, 2, 3]), np.int32([1, 1, 0]))
    want = {
        "divsi": [-3, -(2**31)],
        "remsi": [-1, 0],
        "floordivsi": [-4, -(2**31)],
        "ceildivsi": [-3, -(2**31)],
    }
    assert divide(np.int32([-7, -(2**31)]), np.int32([2, -1])).tolist() == want[op]


@pytest.mark.parametrize("side", [2**22, 2**32, 2**62])
def test_allocation_that_fails(side):
    square = ad.parse("""
      func.func @f(%n: index) -> tensor<?x?xf64> {
        %one = arith.constant 1.0 : f64
        %y = tensor.splat %one[%n, %n] : tensor<?x?xf64>
        return %y : tensor<?x?xf64>
      }""").f
    with pytest.raises(MemoryError):
        square(side)
    assert square(3).sum() == 9


def test_recursion_that_is_too_deep():
    depth = ad.parse("""
      func.func @f(%n: i64) -> i64 {
        %zero = arith.constant 0 : i64
        %one = arith.constant 1 : i64
        %ends = arith.cmpi eq, %n, %zero : i64
        %r = scf.if %ends -> i64 {
          scf.yield %zero : i64
        } else {
          %less = arith.subi %n, %one : i64
          %below = func.call @f(%less) : (i64) -> i64
          %more = arith.addi %below, %one : i64
          scf.yield %more : i64
        }
        return %r : i64
      }""").f
    with pytest.raises(MemoryError, match="recursion is too deep"):
        depth(2**40)
    assert depth(1000) == 1000


def test_external_function():
    text = """
      func.func private @{0}(f64) -> f64
      func.func @f(%x: f64) -> f64 {{
        %y = call @{0}(%x) : (f64) -> f64
        return %y : f64
      }}"""
    assert ad.parse(text.format("tgamma")).f(5.0) == 24
    with pytest.raises(ad.errors.CompileError, match="'@no_such_function' has no body"):
        ad.parse(text.format("no_such_function")).f(5.0)
