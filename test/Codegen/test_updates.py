"""Updates in place, where another op still needs the tensor as it was."""

import numpy as np
import pytest

import mlir_ad as ad
import mlir_ad.numpy as xp


def test_two_updates_of_one_tensor():
    def frame(a, s):
        return xp.pad(a, 1, constant_values=s)

    def both(a, s):
        batch, fillers = xp.stack([a, a * 0.75], -1), xp.stack([s, s * 0.75])
        return ad.vmap(frame, -1)(batch, fillers), ad.vmap(frame, (None, 0))(a, fillers)

    a = np.arange(12.0).reshape(3, 4)
    scaled, same = ad.jit(both)(a, np.float64(8))
    for row, scale in enumerate((1, 0.75)):
        np.testing.assert_array_equal(scaled[row], np.pad(a * scale, 1, constant_values=8 * scale))
        np.testing.assert_array_equal(same[row], np.pad(a, 1, constant_values=8 * scale))


SHARED_RESULTS = """
!row = tensor<4xf64>
func.func private @twice(%x: !row) -> (!row, !row) attributes {no_inline} {
  %sine = math.sin %x : !row
  return %sine, %sine : !row, !row
}
func.func @call(%x: !row, %y: !row, %n: index, %s: f64) -> (!row, !row) {
  %r:2 = call @twice(%x) : (!row) -> (!row, !row)
  %updated = tensor.insert %s into %r#0[%n] : !row
  return %updated, %r#1 : !row, !row
}
func.func @loop(%x: !row, %y: !row, %n: index, %s: f64) -> (!row, !row) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x, %b = %y) -> (!row, !row) {
    %sum = arith.addf %a, %b : !row
    %sine = math.sin %sum : !row
    scf.yield %sine, %sine : !row, !row
  }
  %updated = tensor.insert %s into %r#0[%n] : !row
  return %updated, %r#1 : !row, !row
}"""


@pytest.mark.parametrize("name", ["call", "loop"])
def test_update_of_one_of_two_equal_results(name):
    x = np.arange(4.0)
    updated, other = ad.parse(SHARED_RESULTS)[name](x, np.zeros(4), 1, 7.0)
    np.testing.assert_allclose(updated, np.where(x == 1, 7, np.sin(x)), 1e-15)
    np.testing.assert_allclose(other, np.sin(x), 1e-15)
