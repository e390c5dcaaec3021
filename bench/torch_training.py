#!/usr/bin/env python
"""Time a training step under torch.compile with mlir_ad, beside Inductor and eager PyTorch.

Each system compiles in a process of its own, with empty caches. The processes then take turns at
timing, so that a change in the machine's load reaches them all.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

SYSTEMS = ("mlir_ad", "inductor", "eager")
ROUNDS, STEPS_PER_ROUND = 5, 4
#: Long enough for another process's idle threads to stop spinning.
PAUSE_SECONDS = 0.25


def _classifier(model: Any, batch: int, side: int) -> tuple[Any, Callable[..., Any], tuple]:
    import torch

    def loss(images: Any, labels: Any) -> Any:
        return torch.nn.functional.cross_entropy(model(images), labels)

    return model, loss, (torch.randn(batch, 3, side, side), torch.randint(1000, (batch,)))


def resnet18() -> tuple[Any, Callable[..., Any], tuple]:
    import timm

    return _classifier(timm.create_model("resnet18", zero_init_last=False), 8, 224)


def vit() -> tuple[Any, Callable[..., Any], tuple]:
    import timm

    return _classifier(timm.create_model("vit_tiny_patch16_224"), 4, 224)


def llama() -> tuple[Any, Callable[..., Any], tuple]:
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=4096,
        hidden_size=256,
        intermediate_size=688,
        num_hidden_layers=4,
        num_attention_heads=8,
        num_key_value_heads=4,
    )
    model = LlamaForCausalLM(config)

    def loss(tokens: Any) -> Any:
        return model(tokens, labels=tokens, use_cache=False).loss

    return model, loss, (torch.randint(config.vocab_size, (4, 256)),)


MODELS = {f.__name__: f for f in (resnet18, vit, llama)}


def serve(name: str, system: str, caches: str, connection: Any) -> None:
    """Sends the first step's time and gradients, and then the times of a round for each request."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["MLIR_AD_CACHE_DIR"] = caches
    import torch

    torch.manual_seed(0)
    model, loss, inputs = MODELS[name]()
    loss = loss if system == "eager" else torch.compile(loss, backend=system)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)

    def step() -> float:
        start = time.perf_counter()
        optimizer.zero_grad()
        loss(*inputs).backward()
        optimizer.step()
        return time.perf_counter() - start

    first = step()
    connection.send((first, torch.cat([p.grad.flatten() for p in model.parameters()]).numpy()))
    while connection.recv():
        step()
        connection.send([step() for _ in range(STEPS_PER_ROUND)])


def compare(name: str, systems: list[str]) -> None:
    import numpy as np

    context = multiprocessing.get_context("spawn")
    connections, first, gradients = {}, {}, {}
    times: dict[str, list[float]] = {system: [] for system in systems}
    with tempfile.TemporaryDirectory() as caches:
        for system in systems:
            connections[system], theirs = context.Pipe()
            context.Process(target=serve, args=(name, system, caches, theirs)).start()
            theirs.close()
            first[system], gradients[system] = connections[system].recv()
        for _ in range(ROUNDS):
            for system, connection in connections.items():
                time.sleep(PAUSE_SECONDS)
                connection.send(True)
                times[system] += connection.recv()
        for connection in connections.values():
            connection.send(False)
    expected = gradients[systems[-1]]
    for system in systems:
        error = np.linalg.norm(gradients[system] - expected) / np.linalg.norm(expected)
        print(
            f"{name:10}{system:10}{1e3 * statistics.median(times[system]):8.1f} ms a step"
            f"{first[system]:8.1f} s for the first   gradient within {error:.0e}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[*MODELS], help=", ".join(MODELS))
    parser.add_argument("--systems", default=",".join(SYSTEMS), help="the last is the reference")
    options = parser.parse_args()
    for model_name in options.models:
        compare(model_name, options.systems.split(","))
