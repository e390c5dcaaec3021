"""Differentiates pretrained models through `torch.compile`, and compares with eager PyTorch.

pip install torch timm transformers
python examples/torch_models.py resnet18 distilgpt2
python examples/torch_models.py --small resnet18 distilgpt2   # random weights, no download
"""

import argparse
import sys
import timeit
import warnings
from collections.abc import Callable
from functools import partial

import torch
from torch.nn.functional import cross_entropy

from mlir_ad.torch import FallbackWarning

TOLERANCE = 1e-3

#: A model, and a function that computes its loss on one batch.
Task = tuple[torch.nn.Module, Callable[[], torch.Tensor]]


def resnet18(small: bool) -> Task:
    import timm

    if small:
        block = timm.models.resnet.BasicBlock
        model = timm.models.ResNet(
            block, (1, 1, 1, 1), channels=(4, 8, 8, 16), num_classes=10, zero_init_last=False
        )
    else:
        model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True)
    side = 32 if small else 224
    images, labels = torch.randn(2, 3, side, side), torch.tensor([1, 7])
    return model, lambda: cross_entropy(model(images), labels)


def distilgpt2(small: bool) -> Task:
    from transformers import GPT2Config, GPT2LMHeadModel

    if small:
        sizes = {"vocab_size": 50, "n_positions": 32, "n_embd": 16, "n_layer": 2, "n_head": 2}
        model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    else:
        model = GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")
    tokens = torch.randint(model.config.vocab_size, (1, 33))
    given, following = tokens[:, :-1], tokens[0, 1:]
    return model, lambda: cross_entropy(model(given, use_cache=False).logits[0], following)


MODELS = {"resnet18": resnet18, "distilgpt2": distilgpt2}


def compare(name: str, small: bool) -> float:
    """The largest error of any weight's gradient, relative to its norm."""
    torch.manual_seed(0)
    model, loss = MODELS[name](small)
    parameters = [*model.eval().parameters()]

    def gradients(loss: Callable[[], torch.Tensor]) -> tuple[torch.Tensor, ...]:
        return torch.autograd.grad(loss(), parameters)

    ours = partial(gradients, torch.compile(loss, backend="mlir_ad"))
    theirs = partial(gradients, loss)
    times = [1e3 * min(timeit.repeat(call, number=1, repeat=10)) for call in (ours, theirs)]
    print(f"{name}: a gradient takes {times[0]:.1f} ms, and PyTorch's {times[1]:.1f} ms")
    expected = theirs()
    # A gradient that is 0 but for rounding has no relative error, so each norm has a floor.
    floor = 1e-6 * max(e.norm() for e in expected)
    pairs = zip(ours(), expected, strict=True)
    return torch.stack([(a - e).norm() / max(e.norm(), floor) for a, e in pairs]).max().item()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("models", nargs="+", choices=MODELS)
    parser.add_argument("--small", action="store_true", help="a small model with random weights")
    options = parser.parse_args()
    warnings.simplefilter("error", FallbackWarning)
    errors = []
    for name in options.models:
        errors.append(compare(name, options.small))
        print(f"{name}: each gradient is within {errors[-1]:.1e} of PyTorch's, in norm")
    return int(not all(error <= TOLERANCE for error in errors))


if __name__ == "__main__":
    sys.exit(main())
