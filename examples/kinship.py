"""Learns from facts which two relations chain together to make a grandparent."""

import numpy as np

from mlir_ad.logic import Graph

PEOPLE = 40


def make_facts():
    people = np.arange(PEOPLE)
    parent = people[:, None] == (people - 1) // 3
    sibling = (parent.T @ parent) & (people[:, None] != people)
    friend = np.random.default_rng(0).random((PEOPLE, PEOPLE)) < 0.04
    return {
        "child": parent.T,
        "friend": friend,
        "parent": parent,
        "sibling": sibling,
    }, parent @ parent


def make_rule(relations, target):
    """target(x, z) <- first(x, y), second(y, z), where each is a weighted choice of relations."""
    graph = Graph("first score", "second score")
    graph.constant("relations", np.stack(list(relations.values())))
    graph.constant("target", target)
    for part in ("first", "second"):
        weights = graph.add(f"{part} weights", "sigmoid", f"{part} score")
        options = graph.add(
            f"{part} options", "einsum", weights, "relations", subscripts="r,rxy->rxy"
        )
        graph.add(part, "exists", options, axes=0)
    graph.add("chains", "einsum", "first", "second", subscripts="xy,yz->xyz")
    graph.add("derived", "exists", "chains", axes=1)
    graph.add("wrong", "subtract", "derived", "target")
    graph.add("error", "einsum", "wrong", "wrong", subscripts="xz,xz->")
    return graph


def main():
    relations, grandparent = make_facts()
    rule = make_rule(relations, grandparent)
    scores = {"first score": np.zeros(len(relations)), "second score": np.zeros(len(relations))}
    for _ in range(300):
        error, gradients = rule.value_and_grad("error", scores)
        scores = {name: score - 0.3 * gradients[name] for name, score in scores.items()}
    first, second = (list(relations)[np.argmax(score)] for score in scores.values())
    print(f"grandparent(x, z) <- {first}(x, y), {second}(y, z)")
    print(f"squared error over {PEOPLE**2} pairs: {error:.3f}")


if __name__ == "__main__":
    main()
