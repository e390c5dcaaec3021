import numpy as np
import pytest
from helpers import assert_close, differences

from mlir_ad.logic import Graph

A, B = np.random.default_rng(0).random((2, 3, 4))
REDUCTIONS = {"sum": np.sum, "mean": np.mean, "max": np.max, "min": np.min, "product": np.prod}

CASES = [
    ("not", "a", {}, lambda a: 1 - a),
    ("and", "ab", {}, lambda a: a * B),
    ("or", "ab", {}, lambda a: np.maximum(a, B)),
    ("probabilistic_or", "ab", {}, lambda a: 1 - (1 - a) * (1 - B)),
    ("nand", "ab", {}, lambda a: 1 - a * B),
    ("nor", "ab", {}, lambda a: np.minimum(1 - a, 1 - B)),
    ("xor", "ab", {}, lambda a: a * (1 - B) + B * (1 - a)),
    ("implies", "ab", {}, lambda a: np.maximum(1 - a, B)),
    ("add", "ab", {}, lambda a: a + B),
    ("subtract", "ba", {}, lambda a: B - a),
    ("relu", "a", {}, lambda a: a),
    ("sigmoid", "a", {}, lambda a: 1 / (1 + np.exp(-a))),
    ("lt", "ab", {}, lambda a: 1.0 * (a < B)),
    ("ge", "ab", {}, lambda a: 1.0 * (a >= B)),
    ("eq", "aa", {}, np.ones_like),
    ("einsum", "ab", {"subscripts": "xy,zy->xz"}, lambda a: a @ B.T),
    ("exists", "a", {}, np.max),
    ("forall", "a", {"axes": (0,)}, lambda a: a.min(0)),
    *[
        ("exists", "a", {"axes": 1, "by": by}, lambda a, f=f: f(a, 1))
        for by, f in REDUCTIONS.items()
    ],
]


@pytest.mark.parametrize(("operation", "operands", "options", "reference"), CASES)
def test_operation(operation, operands, options, reference):
    graph = Graph("a")
    graph.constant("b", B)
    graph.add("y", operation, *operands, **options)
    wanted = reference(A), {"a": differences(lambda a: reference(a).sum(), A)}
    assert_close(graph.value_and_grad("y", {"a": A}), wanted, 1e-8)
    assert_close(graph.evaluate("y", {"a": A}), wanted[0])


def test_ties_go_to_the_first_and_products_take_zeros():
    graph = Graph("a", "b")
    graph.add("all", "forall", graph.add("either", "or", "a", "b"), by="product")
    inputs = {"a": np.array([0, 0.5, 0.25]), "b": np.array([0, 0.5, 0.75])}
    assert_close(
        graph.value_and_grad("all", inputs), (0, {"a": np.array([0.375, 0, 0]), "b": np.zeros(3)})
    )
    seeded = graph.value_and_grad("either", inputs, wrt=["b"], seed=np.array([1.0, 2.0, 3.0]))
    assert_close(seeded[1], {"b": np.array([0, 0, 3])})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g: g.add("y", "maybe", "a"), "unknown operation 'maybe'"),
        (lambda g: g.add("y", "exists", "a", by="vote"), "unknown reduction 'vote'"),
        (lambda g: g.add("y", "not", "c"), "'c' is not bound"),
        (lambda g: g.add("y", "and", "a"), "bad operands of 'and'"),
        (lambda g: g.add("a", "not", "b"), "'a' is taken"),
        (lambda g: g.evaluate(g.add("y", "not", "b"), {"a": A}), "needs the input 'b'"),
        (lambda g: g.evaluate("a", {"a": A, "c": A}), "no input 'c'"),
        (lambda g: g.evaluate(g.add("y", "or", "a", "b"), {"a": A, "b": A.T}), "in 'y'"),
    ],
)
def test_mistake_is_named(mistake, message):
    with pytest.raises((KeyError, TypeError, ValueError), match=message):
        mistake(Graph("a", "b"))
