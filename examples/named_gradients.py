"""Watches a gradient vanish on its way back through sigmoid layers, from one tape."""

import numpy as np

import mlir_ad as ad
import mlir_ad.numpy as jnp


def loss(weights, x):
    for depth, w in enumerate(weights):
        x = ad.named(ad.nn.sigmoid(w @ x), f"layer {depth}")
    return jnp.sum(x**2)


def main():
    rng = np.random.default_rng(0)
    _, _, pullback = ad.named_vjp(loss, rng.standard_normal((4, 16, 16)) / 4, rng.random(16))
    _, gradients = pullback(1.0)
    print("gradient norms:", *(f"{np.linalg.norm(g):.4f}" for g in gradients.values()))
    (_, saliency), _ = pullback(None, seeds={"layer 1": np.eye(16)[0]})
    print(f"the first unit of layer 1 responds most to input {np.argmax(abs(saliency))}")


if __name__ == "__main__":
    main()
