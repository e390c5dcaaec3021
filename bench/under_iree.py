"""Times our gradients under IREE, against JAX's own gradients under IREE.

python bench/under_iree.py [attention cnn cnn_nchw embedding] [--ad-opt build/bin/ad-opt]
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from iree import compiler, runtime

import mlir_ad.jax

#: A loss, its arguments, and how many of those, from the first, get a gradient.
Model = tuple[Callable[..., jax.Array], list[np.ndarray], int]

RANDOM = np.random.default_rng(0)
SECONDS = 1.0


def normal(*shape: int, scale: float = 1.0) -> np.ndarray:
    return (scale * RANDOM.standard_normal(shape)).astype("f4")


def cross_entropy(logits: jax.Array, labels: jax.Array) -> jax.Array:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], axis=1).mean()


def attention() -> Model:
    batch, length, width, heads = 4, 128, 128, 4

    def loss(wq, wk, wv, wo, x):
        q, k, v = ((x @ w).reshape(batch, length, heads, -1) for w in (wq, wk, wv))
        weights = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", q, k) / (width / heads) ** 0.5)
        mixed = jnp.einsum("bhqk,bkhd->bqhd", weights, v).reshape(x.shape)
        return jnp.mean((mixed @ wo) ** 2)

    matrices = [normal(width, width, scale=width**-0.5) for _ in range(4)]
    return loss, [*matrices, normal(batch, length, width)], 4


def cnn() -> Model:
    def layer(x, w, stride):
        layout = ("NHWC", "HWIO", "NHWC")
        return jax.nn.relu(jax.lax.conv_general_dilated(x, w, stride, "SAME", None, None, layout))

    def loss(w1, w2, w3, head, x, labels):
        features = layer(layer(layer(x, w1, (1, 1)), w2, (2, 2)), w3, (1, 1))
        return cross_entropy(features.mean((1, 2)) @ head, labels)

    filters = [normal(3, 3, i, o, scale=0.1) for i, o in ((3, 16), (16, 32), (32, 32))]
    labels = RANDOM.integers(10, size=8, dtype="i4")
    return loss, [*filters, normal(32, 10), normal(8, 32, 32, 3), labels], 4


def cnn_nchw() -> Model:
    def layer(x, w):
        y = jax.nn.relu(jax.lax.conv_general_dilated(x, w, (1, 1), "SAME"))
        n, c, side, _ = y.shape
        return y.reshape(n, c, side // 2, 2, side // 2, 2).mean((3, 5))

    def loss(w1, w2, head, x, labels):
        return cross_entropy(layer(layer(x, w1), w2).reshape(len(x), -1) @ head, labels)

    filters = [normal(o, i, 3, 3, scale=0.1) for i, o in ((3, 16), (16, 32))]
    labels = RANDOM.integers(10, size=8, dtype="i4")
    return loss, [*filters, normal(2048, 10, scale=0.1), normal(8, 3, 32, 32), labels], 3


def embedding() -> Model:
    def loss(table, tokens):
        return jnp.sum(jnp.tanh(table[tokens].mean(1)) ** 2)

    return loss, [normal(1000, 64), RANDOM.integers(1000, size=(32, 16), dtype="i4")], 1


MODELS = {model.__name__: model for model in (attention, cnn, cnn_nchw, embedding)}


def load(text: str, name: str, args: list[np.ndarray], path: Path) -> Callable[[], object]:
    """Compiles a function for this CPU, and binds it to arguments that are on the device."""
    flags = ["--iree-llvmcpu-target-cpu=host"]
    compiler.compile_str(
        text, target_backends=["llvm-cpu"], extra_args=flags, output_file=str(path)
    )
    module = runtime.load_vm_flatbuffer_file(str(path), driver="local-sync")
    device = runtime.get_device("local-sync")
    on_device = [runtime.asdevicearray(device, a) for a in args]
    return lambda: module[name](*on_device)


def best_times(calls: list[Callable[[], object]]) -> list[float]:
    """The least time of each call, in milliseconds. They take turns, and so share any noise."""
    best, end = [float("inf")] * len(calls), time.perf_counter() + SECONDS * len(calls)
    while time.perf_counter() < end:
        for position, call in enumerate(calls):
            start = time.perf_counter()
            call()
            best[position] = min(best[position], 1e3 * (time.perf_counter() - start))
    return best


def compare(name: str, ad_opt: str, folder: Path) -> str:
    loss, args, count = MODELS[name]()
    gradient = jax.jit(jax.grad(loss, range(count)), keep_unused=True)
    derive = f"--ad-derive=func=loss mode=grad wrt=0..{count - 1}"
    text = mlir_ad.jax.to_mlir(loss, *args, name="loss")
    calls = [load(gradient.lower(*args).as_text(), "main", args, folder / f"{name}-jax.vmfb")]
    for consumer in ("iree", "any"):
        command = [ad_opt, derive, f"--ad-differentiate=for={consumer}"]
        derived = subprocess.check_output(command, input=text, text=True)
        calls.append(load(derived, "loss_grad", args, folder / f"{name}-{consumer}.vmfb"))
    for call in calls:
        results = call() if count > 1 else [call()]
        for actual, expected in zip(results, gradient(*args), strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-3 * np.abs(expected).max())
    theirs, *ours = best_times(calls)
    return f"| {name} | {theirs:.3g} |" + "".join(f" {t:.3g} ({t / theirs:.2f}) |" for t in ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--ad-opt", default="ad-opt")
    options = parser.parse_args()
    print("| Model | JAX's | Ours, `for=iree` | Ours, upstream ops only |\n" + "| --- " * 4 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.models:
            print(compare(name, options.ad_opt, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
