"""Every workload at odd sizes, and at ten times the work, for the option --workloads."""

import functools

import extra_workloads
import workloads

# For each workload: odd sizes, and sizes with about ten times the work.
SIZES = {
    "mlp": ({"batch": 131, "width": 509}, {"batch": 1280}),
    "transformer": ({"batch": 3, "length": 101, "width": 141, "heads": 3}, {"batch": 40}),
    "cnn": ({"batch": 29, "side": 28, "channels": 27}, {"batch": 320}),
    "gmm": ({"points": 997, "dims": 19, "components": 23}, {"points": 10000}),
    "contrastive": ({"batch": 251, "features": 199, "width": 97}, {"batch": 1280}),
    "norm_gelu": ({"rows": 2039, "width": 773}, {"rows": 20480}),
    "softmax_loss": ({"rows": 509, "classes": 4001}, {"classes": 40000}),
    "logistic": ({"rows": 19997, "features": 53}, {"rows": 200000}),
    "n_body": ({"bodies": 701}, {"bodies": 2214}),
    "embedding": ({"words": 4999, "width": 67, "pairs": 8191}, {"words": 50000, "pairs": 81920}),
    "tensor_logic": ({"entities": 101}, {"entities": 216}),
    "denoising": ({"side": 601}, {"side": 1900}),
    "lstm": ({"steps": 101, "batch": 7, "width": 61}, {"batch": 80}),
    "ode": ({"steps": 997}, {"steps": 10000}),
    "heat": ({"side": 127, "steps": 51}, {"side": 405}),
    "hidden_markov": ({"steps": 199, "states": 23}, {"states": 76}),
    "small_mlp": ({"batch": 31, "width": 33}, {"batch": 320}),
    "robot_arm": ({"joints": 19}, None),  # JAX takes over ten minutes to compile 200 joints
    "rosenbrock": ({"size": 101}, {"size": 1000}),
}


def resized(workload, suffix, sizes):
    bound = functools.partial(workload, **sizes)
    bound.__name__ = f"{workload.__name__}_{suffix}"
    return bound


ALL = [w for module in (workloads, extra_workloads) for ws in module.CLASSES.values() for w in ws]
CLASSES = {
    suffix: [resized(w, suffix, SIZES[w.__name__][i]) for w in ALL if SIZES[w.__name__][i]]
    for i, suffix in enumerate(("odd", "10x"))
}
