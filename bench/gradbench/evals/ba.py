"""The errors of bundle adjustment, and their Jacobian in compressed rows."""

import functools

import numpy as np

import mlir_ad as ad
import mlir_ad.numpy as jnp
from evals import Task, floats


def rotate(axis_angle, point):
    squared = axis_angle @ axis_angle
    angle = jnp.sqrt(squared)
    axis, cos = axis_angle / angle, jnp.cos(angle)
    turned = (
        point * cos + jnp.cross(axis, point) * jnp.sin(angle) + axis * (axis @ point) * (1 - cos)
    )
    return jnp.where(squared != 0, turned, point + jnp.cross(axis_angle, point))


def reprojection_error(camera, point, weight, feature):
    seen = rotate(camera[:3], point - camera[3:6])
    flat = seen[:2] / seen[2]
    squared = flat @ flat
    distorted = flat * (1 + camera[9] * squared + camera[10] * squared**2)
    return weight * (distorted * camera[6] + camera[7:9] - feature)


def weight_error(weight):
    return 1 - weight**2


def errors(cameras, points, weights, features, camera_of, point_of):
    observed = cameras[camera_of], points[point_of], weights, features
    return ad.vmap(reprojection_error)(*observed), weight_error(weights)


def sparse_rows(cameras, points, weights, features, camera_of, point_of):
    observed = cameras[camera_of], points[point_of], weights, features
    by_camera, by_point, by_weight = ad.vmap(ad.jacrev(reprojection_error, (0, 1, 2)))(*observed)
    blocks = jnp.concatenate([by_camera, by_point, by_weight[..., None]], axis=-1)

    steps, count = functools.partial(jnp.arange, dtype=jnp.int32), len(weights)
    weight_columns = cameras.size + points.size + steps(count)
    columns = jnp.column_stack(
        [
            11 * camera_of[:, None] + steps(11),
            cameras.size + 3 * point_of[:, None] + steps(3),
            weight_columns,
        ]
    )
    return {
        "rows": jnp.append(15 * steps(2 * count), blocks.size + steps(count + 1)),
        "cols": jnp.append(jnp.tile(columns, 2), weight_columns),
        "vals": jnp.append(blocks, ad.vmap(ad.grad(weight_error))(weights)),
    }


def arguments(given):
    camera, point, weight, feature = floats(given, "cam", "x", "w", "feat")
    cameras, points, count = given["n"], given["m"], given["p"]
    numbers = np.arange(count, dtype=np.int32)
    repeated = np.tile(camera, (cameras, 1)), np.tile(point, (points, 1)), np.full(count, weight)
    return *repeated, np.tile(feature, (count, 1)), numbers % cameras, numbers % points


def objective(given):
    def encode(result):
        repeated = np.array(given["p"])
        return {
            "reproj_error": {"elements": result[0][0], "repeated": repeated},
            "w_err": {"element": result[1][0], "repeated": repeated},
        }

    return Task(errors, *arguments(given), encode=encode)


def jacobian(given):
    def encode(result):
        return {name: np.append(x[:30], x[-1]) for name, x in result.items()}

    return Task(sparse_rows, *arguments(given), encode=encode)
