"""Layers and whole architectures, trained through the backend and eagerly."""

import copy

import pytest

torch = pytest.importorskip("torch")
from running_examples import EXAMPLES, run_snippets  # noqa: E402
from torch import nn  # noqa: E402
from torch.nn.utils import parametrizations  # noqa: E402
from torch_comparison import compile_whole, observe, randn  # noqa: E402


def assert_trains_alike(model, *batches, **options):
    ours = model.double().train()
    theirs, compiled = copy.deepcopy(ours), compile_whole(ours, **options)
    for args in batches:
        torch.testing.assert_close(observe(compiled, args, ours), observe(theirs, args, theirs))


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.LSTM(4, 6, 2, dropout=0.3, bidirectional=True, batch_first=True),
        lambda: nn.LSTM(4, 6, bias=False, proj_size=3),
        lambda: nn.GRU(4, 6, 2, dropout=0.3),
        lambda: nn.RNN(4, 6, bidirectional=True),
        lambda: nn.RNN(4, 6, nonlinearity="relu"),
    ],
)
def test_recurrent_layers(make):
    assert_trains_alike(make(), [randn(5, 3, 4)], [randn(7, 2, 4)])


def test_transformer():
    model = nn.Transformer(8, 2, 1, 1, 16, batch_first=True)
    assert_trains_alike(model, [randn(3, 7, 8), randn(3, 5, 8)])


@pytest.mark.parametrize("norm_first", [False, True])
def test_transformer_in_inference(norm_first):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, norm_first=norm_first)
    layer.double().eval()
    padding = torch.arange(5) >= torch.tensor([[5], [3]])
    future = torch.ones(5, 5, dtype=torch.bool).triu(1)

    def infer(x):
        attended = layer.self_attn(x, x, x, padding)
        return layer(x), layer(x, None, padding), layer(x, future, padding), attended

    with torch.no_grad():
        torch.testing.assert_close(compile_whole(infer)(randn(2, 5, 8)), infer(randn(2, 5, 8)))


def test_layers_of_image_models():
    model = nn.Sequential(
        parametrizations.spectral_norm(nn.Conv2d(3, 8, 4, 2, 1)),
        nn.PReLU(8),
        nn.ReflectionPad2d(1),
        parametrizations.weight_norm(nn.Conv2d(8, 8, 3, groups=4, dilation=2)),
        nn.GroupNorm(2, 8),
        nn.PixelShuffle(2),
        nn.ConvTranspose2d(2, 4, 3, 2, groups=2),
        nn.MaxPool2d(3, 2, 1, ceil_mode=True),
        nn.Upsample(scale_factor=1.5, mode="bilinear"),
        nn.Dropout2d(0.2),
        nn.AdaptiveAvgPool2d(7),
    )
    assert_trains_alike(model, [randn(3, 3, 16, 16)], [randn(5, 3, 16, 16)])


@pytest.mark.parametrize(("rows", "padding"), [(12, 1), (11, (2, 0))])
def test_convolution_in_pairs_of_rows(rows, padding):
    assert_trains_alike(nn.Conv2d(64, 65, 3, padding=padding), [randn(2, 64, rows, 13)])


@pytest.fixture
def float64_by_default():
    """A compiled optimizer counts its steps in the default type."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.filterwarnings("error::mlir_ad.torch.FallbackWarning")
@pytest.mark.parametrize("optimizer", [torch.optim.AdamW, torch.optim.SGD])
def test_whole_training_step(optimizer, float64_by_default):
    def train(model, wrap):
        update = optimizer(model.parameters(), lr=0.1, weight_decay=0.1, foreach=True)

        @wrap
        def step(x):
            update.zero_grad()
            model(x).tanh().sum().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
            update.step()

        for _ in range(3):
            step(randn(5, 3, requires_grad=False))
        return [*model.parameters()]

    model = nn.Linear(3, 2)
    expected = train(copy.deepcopy(model), lambda step: step)
    actual = train(model, lambda step: compile_whole(step, fullgraph=False))
    torch.testing.assert_close(actual, expected)


@pytest.mark.filterwarnings("error::mlir_ad.torch.FallbackWarning")
def test_snippets_of_the_manual():
    run_snippets(EXAMPLES.parent / "docs/pytorch.md")
