"""Differentiates what torch-mlir exports, untouched, and compares the gradients with PyTorch's.

pip install torch torch-mlir timm transformers
python examples/torch_models.py resnet18 distilgpt2
python examples/torch_models.py --small resnet18 distilgpt2   # random weights, no download
"""

import argparse
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch_mlir import fx

import mlir_ad as ad

TOLERANCE = 1e-3

Inputs = tuple[torch.Tensor, torch.Tensor]


def resnet18(small: bool) -> tuple[torch.nn.Module, Inputs]:
    """A classifier, a batch of images and their labels."""
    import timm

    if small:
        block = timm.models.resnet.BasicBlock
        model = timm.models.ResNet(block, (1, 1, 1, 1), channels=(4, 8, 8, 16), num_classes=10)
        for parameter in model.parameters():
            torch.nn.init.normal_(parameter, std=0.3)
    else:
        model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True)
    side = 32 if small else 224
    return model, (torch.randn(2, 3, side, side), torch.tensor([1, 7]))


class NextToken(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        # Without a mask the model looks for packed sequences, by an op of torch-mlir's own.
        mask = torch.ones_like(tokens)
        return self.model(tokens, attention_mask=mask, use_cache=False).logits.flatten(0, 1)


def distilgpt2(small: bool) -> tuple[torch.nn.Module, Inputs]:
    """A language model, a sequence of tokens and the tokens that follow them."""
    from transformers import GPT2Config, GPT2LMHeadModel

    if small:
        sizes = {"vocab_size": 50, "n_positions": 32, "n_embd": 16, "n_layer": 2, "n_head": 2}
        config = GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)
        config._attn_implementation = "eager"
        model = GPT2LMHeadModel(config)
    else:
        model = GPT2LMHeadModel.from_pretrained(
            "distilbert/distilgpt2", attn_implementation="eager"
        )
    tokens = torch.randint(model.config.vocab_size, (1, 33))
    return NextToken(model), (tokens[:, :-1].clone(), tokens[0, 1:].clone())


class LossOfWeights(torch.nn.Module):
    """The loss with the weights as arguments. An export would otherwise make them constants."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.names = [name for name, _ in (*model.named_parameters(), *model.named_buffers())]
        self.run = lambda state, data: torch.func.functional_call(model, state, (data,))

    def forward(
        self, weights: list[torch.Tensor], data: torch.Tensor, labels: torch.Tensor
    ) -> torch.Tensor:
        logits = self.run(dict(zip(self.names, weights, strict=True)), data)
        return torch.nn.functional.cross_entropy(logits, labels)


def time_differentiation(ad_opt: str, path: Path, weights: int) -> float:
    wrt = ",".join(map(str, range(weights)))
    start = time.perf_counter()
    derive = f"--ad-derive=func=loss mode=value_and_grad wrt={wrt}"
    subprocess.run(
        [ad_opt, path, derive, "--ad-differentiate"], check=True, stdout=subprocess.DEVNULL
    )
    return time.perf_counter() - start


def compare(name: str, small: bool, folder: Path, ad_opt: str | None) -> float:
    """The largest error of any weight's gradient, relative to its norm."""
    torch.manual_seed(0)
    model, inputs = MODELS[name](small)
    loss, parameters = LossOfWeights(model.eval()), list(model.parameters())
    state = [*parameters, *model.buffers()]

    def theirs() -> tuple[torch.Tensor, ...]:
        return torch.autograd.grad(loss(state, *inputs), parameters)

    expected = [g.numpy() for g in theirs()]
    detached = [tensor.detach() for tensor in state]
    module = fx.export_and_import(
        loss, detached, *inputs, output_type="linalg-on-tensors", func_name="loss"
    )
    path = folder / f"{name}.mlir"
    path.write_text(str(module))
    if ad_opt:
        print(f"{name}: ad-opt took {time_differentiation(ad_opt, path, len(parameters)):.2f} s")

    gradient = ad.jit(ad.grad(ad.load(path).loss, argnums=tuple(range(len(parameters)))))
    ours = partial(gradient, *(tensor.numpy() for tensor in (*detached, *inputs)))
    times = [1e3 * min(timeit.repeat(call, number=1, repeat=10)) for call in (ours, theirs)]
    print(f"{name}: a gradient takes {times[0]:.1f} ms, and PyTorch's {times[1]:.1f} ms")
    actual = ours()
    # A gradient that is 0 but for rounding has no relative error, so each norm has a floor.
    floor = 1e-6 * max(np.linalg.norm(e) for e in expected)
    return max(
        float(np.linalg.norm(a - e) / max(np.linalg.norm(e), floor))
        for a, e in zip(actual, expected, strict=True)
    )


MODELS = {"resnet18": resnet18, "distilgpt2": distilgpt2}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("models", nargs="+", choices=MODELS)
    parser.add_argument("--small", action="store_true", help="a small model with random weights")
    parser.add_argument("--ad-opt", help="also time --ad-differentiate with this program")
    parser.add_argument("--keep", type=Path, help="the folder to leave the exported IR in")
    options = parser.parse_args()
    errors = []
    with tempfile.TemporaryDirectory() as folder:
        for name in options.models:
            errors.append(
                compare(name, options.small, options.keep or Path(folder), options.ad_opt)
            )
            print(f"{name}: each gradient is within {errors[-1]:.1e} of PyTorch's, in norm")
    return int(not all(error <= TOLERANCE for error in errors))


if __name__ == "__main__":
    sys.exit(main())
