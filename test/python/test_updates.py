"""`.at[]` combines in a type that holds both sides, and only then narrows."""

import numpy as np
import pytest

import mlir_ad as ad
import mlir_ad.numpy as jnp


@pytest.mark.parametrize("index", [0, np.array([0])], ids=["number", "array"])
@pytest.mark.parametrize(
    ("old", "update", "value", "new"),
    [
        (np.float64(10), "subtract", np.uint8(3), np.float64(7)),
        (np.int64(10), "subtract", np.uint32(3), np.int64(7)),
        (np.float32(0), "subtract", np.int8(-128), np.float32(128)),
        (np.uint8(10), "subtract", True, np.uint8(9)),
        (np.uint8(10), "max", np.int32(-1), np.uint8(10)),
        (np.int8(10), "min", np.uint64(2**63), np.int8(10)),
        (np.float16(2**-10), "multiply", np.float32(2**17), np.float16(128)),
        (np.float16(1024), "divide", np.int32(2**17), np.float16(2**-7)),
        (np.float16(-60000), "add", np.float32(70000), np.float16(10000)),
        (np.int64(10), "divide", 4, np.float64(2.5)),
        (np.int8(3), "power", 4, np.int8(81)),
        (np.float32(4), "power", -0.5, np.float32(0.5)),
    ],
)
def test_mixed_dtypes(run, index, old, update, value, new):
    got = run(lambda x: getattr(x.at[index], update)(value))(jnp.array([old, old]))
    np.testing.assert_array_equal(got, np.array([new, old], new.dtype), strict=True)


def test_imaginary_part_is_not_dropped():
    with pytest.raises(TypeError, match="imaginary"):
        jnp.zeros(2).at[0].add(1j)


def test_function_is_applied_once_for_each_occurrence(run):
    def f(scale):
        return jnp.ones(3).at[np.array([1, 2, 1])].apply(lambda x: scale * x)

    assert [y.tolist() for y in run(lambda s: ad.jvp(f, (s,), (1.0,)))(3.0)] == [
        [1, 9, 3],
        [0, 6, 1],
    ]
