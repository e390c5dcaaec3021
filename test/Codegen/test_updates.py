"""Updates in place, where another op still needs the tensor as it was."""

import numpy as np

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
