import collections

import numpy as np
import pytest

import mlir_ad as ad
from mlir_ad import tree, tree_util

Point = collections.namedtuple("Point", "x y")


@tree_util.register_pytree_node_class
class Scaled:
    def __init__(self, value, unit):
        self.value, self.unit = value, unit

    def tree_flatten(self):
        return (self.value,), self.unit

    @classmethod
    def tree_unflatten(cls, unit, children):
        return cls(*children, unit)


def test_round_trip_orders_dicts_by_key():
    leaves, structure = tree.flatten({"b": [1, None], "a": Point(2, (3,))})
    assert leaves == [2, 3, 1]
    assert tree.unflatten(structure, "xyz") == {"a": Point("x", ("y",)), "b": ["z", None]}


def test_map_reduce_and_transpose():
    assert tree.map(lambda a, b: a + b, [1, {"k": 2}], [10, {"k": 20}]) == [11, {"k": 22}]
    assert tree.map(len, [(1, 2), (3,)], is_leaf=lambda x: isinstance(x, tuple)) == [2, 1]
    assert tree.reduce(max, [1, (5, 2)]) == 5
    assert not tree.all([1, [0]])
    assert tree.transpose(tree.structure([0, 0]), None, [(1, 2), (3, 4)]) == ([1, 3], [2, 4])
    with pytest.raises(ValueError, match="mismatch"):
        tree.map(max, [1, 2], [1])


def test_paths():
    paths = tree.map_with_path(lambda path, _: tree.keystr(path), {"p": [Point(1, 2)]})
    assert paths == {"p": [Point("['p'][0].x", "['p'][0].y")]}


def test_registered_class_under_jit_and_grad():
    gradient = ad.jit(ad.grad(lambda s: s.value**2 * (1000 if s.unit == "km" else 1)))
    results = [gradient(Scaled(3.0, unit)) for unit in ("km", "m", "km")]
    assert [(s.value, s.unit) for s in results] == [(6000, "km"), (6, "m"), (6000, "km")]


def test_partial_and_static_nodes():
    @tree.register_static
    class Mode(str):
        __slots__ = ()

    call = ad.jit(lambda f, mode: f(2.0) * len(mode))
    assert call(tree_util.Partial(ad.numpy.multiply, 5.0), Mode("abc")) == 30


def test_ravel_pytree():
    vector, unravel = ad.flatten_util.ravel_pytree(
        {"w": np.ones((2, 2), np.float32), "b": np.float64(3)}
    )
    assert vector.tolist() == [3, 1, 1, 1, 1]
    assert (unravel(vector)["w"].shape, unravel(vector)["w"].dtype) == ((2, 2), np.float32)
    assert ad.grad(lambda v: unravel(v)["w"][1, 0] * unravel(v)["b"])(vector).tolist() == [
        1,
        0,
        0,
        3,
        0,
    ]


def test_defaultdict_is_rebuilt_in_the_order_of_its_keys():
    keys = ad.jit(lambda d: d.default_factory([ord(key) for key in d]))
    for order in ("ba", "ab"):
        assert keys(collections.defaultdict(tuple, dict.fromkeys(order, 1.0))) == (97, 98)
