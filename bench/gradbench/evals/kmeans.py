"""A Newton step for the centroids of k-means, whose Hessian is diagonal."""

import mlir_ad as ad
import mlir_ad.numpy as jnp
from evals import Task, floats


def total_distance(centroids, points):
    return jnp.sum(jnp.min(jnp.sum((points[:, None] - centroids) ** 2, axis=-1), axis=1))


def newton_step(centroids, points):
    slope, curvature = ad.jvp(
        lambda c: ad.grad(total_distance)(c, points), (centroids,), (jnp.ones_like(centroids),)
    )
    return slope / curvature


def cost(given):
    return Task(total_distance, *floats(given, "centroids", "points"))


def dir(given):
    return Task(newton_step, *floats(given, "centroids", "points"))
