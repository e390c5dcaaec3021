"""The distances from observed points to a skinned model of a hand."""

import numpy as np

import mlir_ad as ad
import mlir_ad.numpy as jnp
from evals import Task, floats

#: The angles after the first six parameters: each finger has three joints that bend, and the first
#: of them also spreads. The bone and the axis (x, z, y) of each.
BONES = np.array([2 + 4 * finger + joint for finger in range(5) for joint in (0, 0, 1, 2)])
AXES = np.tile([0, 1, 0, 0], 5)


def turn(angle, first, second):
    """The homogeneous rotation that takes one coordinate axis towards another."""
    a, b = np.eye(4)[[first, second]]
    plane = np.outer(a, a) + np.outer(b, b)
    return (
        np.eye(4)
        - plane
        + jnp.cos(angle) * plane
        + jnp.sin(angle) * (np.outer(b, a) - np.outer(a, b))
    )


def joint_rotation(angles):
    x, z, y = angles
    return turn(z, 0, 1) @ turn(y, 2, 0) @ turn(x, 1, 2)


def rotation(axis_angle):
    angle = jnp.linalg.norm(axis_angle)
    axis, cos = axis_angle / angle, jnp.cos(angle)
    matrix = (
        cos * jnp.eye(3)
        + jnp.sin(angle) * jnp.cross(jnp.eye(3), axis)
        + (1 - cos) * jnp.outer(axis, axis)
    )
    return jnp.where(angle < 1e-4, jnp.eye(3), matrix)


def vertices(theta, model, parents, is_mirrored):
    angles = jnp.zeros((len(parents), 3)).at[BONES, AXES].add(theta[6:])
    absolutes = []
    for parent, relative in zip(
        parents, model["base_relatives"] @ ad.vmap(joint_rotation)(angles), strict=True
    ):
        absolutes.append(relative if parent < 0 else absolutes[parent] @ relative)
    transforms = (jnp.stack(absolutes) @ model["inverse_base_absolutes"])[:, :3]
    skinned = jnp.einsum("bij,vj,vb->vi", transforms, model["base_positions"], model["weights"])
    return (skinned * np.array([-1 if is_mirrored else 1, 1, 1])) @ rotation(theta[:3]).T + theta[
        3:6
    ]


def task(transform, given):
    data, model = given["data"], given["data"]["model"]

    def errors(theta, us, arrays):
        positions = vertices(theta, arrays, model["parents"], model["is_mirrored"])
        if not us.size:
            return jnp.ravel(arrays["points"] - positions[arrays["correspondences"]])
        a, b, c = (positions[corner] for corner in arrays["triangles"][arrays["correspondences"]].T)
        u, v = us[:, :1], us[:, 1:]
        return jnp.ravel(arrays["points"] - (u * a + v * b + (1 - u - v) * c))

    names = "base_relatives", "inverse_base_absolutes", "base_positions", "weights"
    arrays = dict(zip(names, floats(model, *names), strict=True))
    arrays |= {name: np.array(data[name]) for name in ("points", "correspondences")}
    arrays["triangles"] = np.array(model["triangles"], int)
    return Task(transform(errors), *floats(given, "theta", "us"), arrays)


def compressed_jacobian(errors):
    """Each error has its own pair of `us`, so two columns hold the derivatives in all of them."""

    def jacobian(theta, us, arrays):
        by_theta = ad.jacfwd(errors)(theta, us, arrays)
        if not us.size:
            return by_theta
        return jnp.hstack(
            [ad.jacfwd(lambda shift: errors(theta, us + shift, arrays))(jnp.zeros(2)), by_theta]
        )

    return jacobian


def objective(given):
    return task(lambda errors: errors, given)


def jacobian(given):
    return task(compressed_jacobian, given)
