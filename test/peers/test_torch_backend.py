"""`torch.compile(backend="mlir_ad")` keeps PyTorch's meaning."""

import copy
import warnings

import pytest

torch = pytest.importorskip("torch")
import torch.nn.functional as F  # noqa: E402
from torch import nn  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402
from torch_comparison import assert_same, compile_whole, observe, randn  # noqa: E402

from mlir_ad._torch import passes  # noqa: E402
from mlir_ad.torch import FallbackWarning, backend  # noqa: E402


def test_is_registered_by_name():
    x = randn(3)
    torch.compile(lambda x: x.sin().sum(), backend="mlir_ad")(x).backward()
    torch.testing.assert_close(x.grad, x.cos())


def test_backward_pass_is_one_node():
    node = compile_whole(lambda x: (x.sin() * x).sum())(randn(3)).grad_fn
    assert [type(parent).__name__ for parent, _ in node.next_functions] == ["AccumulateGrad"]


def detached(x, y):
    return x * x.detach() + y.data * y, x.detach() * 2


def without_grad(x, y):
    with torch.no_grad():
        scale, row = x.exp(), y[0]
        with torch.enable_grad():
            inner = x * y
    return scale * x + row * y + inner, scale


def hidden_write(x, y):
    z = x * y
    with torch.no_grad():
        z.clamp_(-0.1, 0.1)
    z.detach()[0].add_(1)
    return z * z


def write_to_a_detached_tensor(x, y):
    z = x * 2
    alias = z.detach().add_(y)
    z[0].add_(x[1])
    return z * 3, alias * 5


def writes_through_views(x, y):
    z = x * 1
    row, column, corner = z[1], z.t()[2], z.view(-1)[1::5]
    row.mul_(2)
    column += y[:, 0]
    corner.zero_()
    z.diagonal().copy_(y[0, :3])
    z[:, 2:].neg_()
    z[z > 1] = 0.5
    return z.sin(), row * 1, column * 1


def fills_a_buffer(x, y):
    z = torch.zeros(2, 3, 4, dtype=x.dtype)
    early = z[1]
    z[1, 1:] = x[:2] * y[1:]
    z[0].fill_(y.sum())
    return z, early, early * y, torch.add(x.detach(), 1, out=torch.empty_like(x))


def reshapes_in_place(x, y):
    z = x * y
    z.unsqueeze_(0).transpose_(1, 2).add_(1)
    return z


def unused_input(x, y):
    return x * 2, (y > 0).sum()


def checkpointed(x, y):
    return checkpoint(lambda a: F.dropout(a.tanh() * y, 0.5), x, use_reentrant=False) * x


def complex_inside(x, y):
    z, w = torch.view_as_complex(x.view(3, 2, 2)), torch.polar(y[:, :2].exp(), y[:, 2:])
    return torch.view_as_real(z * w.conj()), torch.fft.irfft(torch.fft.rfft(x) * z[:, :1])


def random_numbers(x, y):
    noise = torch.randn_like(x) + torch.rand(4) + torch.empty_like(y).uniform_(1, 2)
    torch.rand(5)
    return F.dropout(x * noise, 0.3), F.dropout(y.t(), 0.6), torch.bernoulli(y.detach().sigmoid())


class Clipped(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, y, limit):
        result = (x * y).round()
        ctx.save_for_backward(y, result)
        ctx.limit = limit
        ctx.mark_non_differentiable(count := result.sum())
        return result, count, x + 1

    @staticmethod
    def backward(ctx, first, _, third):
        y, result = ctx.saved_tensors
        return (first * y).clamp(-ctx.limit, ctx.limit) - third, first * result, None


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.view_as(x)

    @staticmethod
    def backward(ctx, gradient):
        return -gradient


def custom_functions(x, y):
    result, count, shifted = Clipped.apply(x.exp(), y[0], 0.3)
    return result.sin() * count + shifted, Reversed.apply(x * y) * x


def batched(x, y):
    return torch.vmap(lambda a, b: (a * b).sum().sin())(x, y)


@pytest.mark.parametrize(
    "function",
    [
        detached,
        without_grad,
        hidden_write,
        write_to_a_detached_tensor,
        writes_through_views,
        fills_a_buffer,
        reshapes_in_place,
        unused_input,
        checkpointed,
        complex_inside,
        random_numbers,
        custom_functions,
        batched,
    ],
)
def test_meaning(function):
    assert_same(function, randn(3, 4), randn(4, 3).detach().t().requires_grad_())


def test_slopes_at_kinks():
    def kinks(x, y):
        functions = F.relu, F.relu6, F.hardtanh, F.hardswish, F.hardsigmoid, F.leaky_relu, F.elu
        pooled = F.max_pool1d(x[None], 3, 2, 1)
        extremes = x.max(), x.max(0).values, x.amin(), x.maximum(y), x.clamp(-1, 3), x.clamp(y)
        return [f(x) for f in functions], pooled, extremes, x.abs(), (x * 0).norm(), x[:2].std()

    x = torch.tensor([-3.0, -3, -1, 0, 0, 1, 3, 6, 6], dtype=torch.float64, requires_grad=True)
    assert_same(kinks, x, x.detach().flip(0).requires_grad_())


@pytest.mark.parametrize("size", [3, 7])
def test_max_pool_prefers_an_element_to_the_padding(size):
    x = randn(2, 12, 12).detach().round()
    x[0, :6, :6], x[1, 5, 5] = -torch.inf, torch.nan
    assert_same(lambda x: F.max_pool2d(x, size, 2, 1, return_indices=True), x.requires_grad_())


def test_large_arguments_give_finite_gradients():
    def saturated(x):
        functions = F.softplus, F.mish, F.elu, F.celu, F.silu, F.gelu, F.logsigmoid, torch.sigmoid
        return [f(x) for f in functions], x.log_softmax(0), F.gelu(x, approximate="tanh")

    assert_same(saturated, torch.tensor([-1e4, -800, 800, 1e4]).double().requires_grad_())


def test_attention_with_a_row_that_is_all_masked():
    mask = torch.ones(3, 3, dtype=torch.bool).tril(-1)
    assert_same(lambda q: F.scaled_dot_product_attention(q, q, q, mask), randn(2, 2, 3, 4))


def test_embedding_with_padding_and_tied_weights():
    def logits(table, tokens):
        return F.embedding(tokens, table, padding_idx=1) @ table.t()

    assert_same(logits, randn(5, 3), torch.tensor([[1, 4, 4], [0, 1, 2]]))


def test_complex_inputs():
    z = randn(3, dtype=torch.complex128)
    assert_same(lambda z, w: (z * w.conj() * z, z.abs()), z, z.detach().exp().requires_grad_())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_types_are_promoted_as_in_pytorch(dtype):
    def mixed(x, n):
        return x * 0.1, n / 2, n * x, x + torch.tensor(1.0).double(), x > 0.1, n // -2, n.sum()

    x = torch.tensor([0.1, -2, 7], dtype=dtype)
    assert_same(mixed, x, torch.tensor([3, -5, 8], dtype=torch.int8))


def test_autocast():
    def product(x, w):
        with torch.autocast("cpu", torch.bfloat16):
            return x @ w

    whole = (4 * randn(4, 4, dtype=torch.float32)).round().detach().requires_grad_()
    assert_same(product, whole, whole.detach().t().requires_grad_())


def test_writes_to_inputs():
    def update(x, state, weight):
        result = (x * state * weight).sum()
        with torch.no_grad():
            state[1:].mul_(2)
            weight.add_(1)
        return result, state[0]

    x, state, weight = randn(3), randn(3, requires_grad=False), randn(3)
    before = state * weight.detach()
    result, first = compile_whole(update)(x, state, weight)
    result.backward()
    torch.testing.assert_close(x.grad, before)
    torch.testing.assert_close(state, randn(3).detach() * torch.tensor([1, 2, 2]))
    torch.testing.assert_close(weight, randn(3) + 1)
    assert first.data_ptr() == state.data_ptr()


def test_write_to_an_input_that_has_a_history():
    compiled = compile_whole(lambda h, w: h.mul_(w).sum())

    def outer(x, w):
        h = x.sin()
        return compiled(h, w), h

    args = randn(3), randn(1)
    expected = observe(lambda x, w: ((x.sin() * w).sum(), x.sin() * w), args)
    torch.testing.assert_close(observe(outer, args), expected)


def test_outputs_keep_their_strides_and_aliases():
    def views(x):
        y = x.exp()
        return y, y[1], (x + 1).t()

    whole, row, transposed = compile_whole(views)(randn(2, 3))
    row.zero_()
    assert not whole[1].any() and transposed.stride() == (1, 3)


def test_inputs_with_gaps():
    x = randn(4, 6)

    def product(a, b):
        return a * b.sum(0)

    def call(function):
        return observe(lambda x: function(x[::2, 1::2], x[0, :3].expand(5, 3)), [x])

    torch.testing.assert_close(call(compile_whole(product)), call(product))


def test_batch_norm_updates_its_buffers():
    ours = nn.Sequential(nn.BatchNorm2d(3), nn.InstanceNorm2d(3, track_running_stats=True)).double()
    theirs, compiled = copy.deepcopy(ours), compile_whole(ours)
    for is_training in True, True, False:
        ours.train(is_training), theirs.train(is_training)
        args = [randn(4, 3, 2, 2)]
        torch.testing.assert_close(observe(compiled, args, ours), observe(theirs, args, theirs))


def test_backward_twice_and_from_one_output():
    x, y = randn(3), randn(4)
    first, second = compile_whole(lambda x, y: (x.sin().sum(), y.exp().sum()))(x, y)
    first.backward(retain_graph=True)
    first.backward()
    torch.testing.assert_close(x.grad, 2 * x.cos())
    assert y.grad is None
    with pytest.raises(RuntimeError, match="a second time"):
        second.backward()


def test_write_to_a_saved_input_is_an_error():
    x = randn(3) * 1
    result = compile_whole(lambda x: x.sin().sum())(x)
    x.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.backward()


def test_second_derivative_is_an_error():
    x = randn(3)
    with pytest.raises(RuntimeError, match="create_graph"):
        torch.autograd.grad(compile_whole(lambda x: x.sin().sum())(x), x, create_graph=True)


@pytest.mark.filterwarnings("ignore::mlir_ad.torch.FallbackWarning")
def test_hooks():
    def hooked(x):
        x.register_hook(lambda gradient: gradient + 1)
        y = x.sin()
        y.register_hook(lambda gradient: gradient * 3)
        return y * x

    compiled = torch.compile(hooked, backend=backend)
    torch.testing.assert_close(observe(compiled, [randn(3)]), observe(hooked, [randn(3)]))


def test_graph_break_inside_no_grad():
    def broken(x):
        y = x.sin()
        with torch.no_grad():
            z = y * 2
            torch._dynamo.graph_break()
            z = z * x
        return y * z

    assert_same(broken, randn(3), fullgraph=False)
    assert torch.is_grad_enabled()


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x[i],
        lambda x, i: F.embedding(-i, x),
        lambda x, i: F.cross_entropy(x[:2], i),
        lambda x, i: x.scatter_add(0, i[None], x),
    ],
)
def test_index_out_of_range(function):
    with pytest.raises(IndexError, match="out of range"):
        compile_whole(function)(randn(3, 3), torch.tensor([0, 3]))


@pytest.fixture
def compilations(monkeypatch):
    modules, compile_module = [], passes.compile_module

    def counting(module, settings):
        modules.append(module)
        return compile_module(module, settings)

    monkeypatch.setattr(passes, "compile_module", counting)
    return modules


def test_dynamic_sizes_compile_once(compilations):
    def attend(x, w):
        batch, length, _ = x.shape
        q = F.dropout(x @ w, 0.1).view(batch, length, 2, 2).transpose(1, 2)
        mixed = F.scaled_dot_product_attention(q, q, q, is_causal=True).transpose(1, 2)
        shifted = mixed[:, 1:].flatten(0, 1) * torch.arange(4).view(2, 2)
        return shifted.mean(0) / length, F.conv1d(x.mT, w[:, :, None], stride=2), batch * 2

    compiled, w = compile_whole(attend, dynamic=True), nn.Parameter(randn(4, 4))
    for shape in (3, 7, 4), (5, 9, 4), (6, 12, 4):
        args = randn(*shape), w
        torch.testing.assert_close(observe(compiled, args), observe(attend, args))
    assert len(compilations) == 2


def test_sizes_that_cannot_stay_dynamic_compile_for_each():
    def pooled(x):
        return F.adaptive_avg_pool2d(x, 3), x.topk(x.shape[-1] // 2).values

    compiled = compile_whole(pooled, dynamic=True)
    for args in [randn(2, 7, 8)], [randn(2, 10, 11)]:
        torch.testing.assert_close(observe(compiled, args), observe(pooled, args))


@pytest.mark.parametrize(
    "scaled",
    [
        lambda x, scale, count: F.leaky_relu(x * scale + count, scale) / (scale + 1) + scale,
        lambda x, scale, count: F.dropout(x, scale / 4).sub(x.exp(), alpha=scale) * count,
        lambda x, scale, count: x.abs() ** scale + x.norm(scale + 1) + x.roll(count),
    ],
)
def test_numbers_that_change(scaled):
    compiled = compile_whole(scaled)
    for scale, count in (0.5, 2), (0.25, -3), (3.0, 4), (0.125, 7):
        args = randn(3), scale, count
        torch.testing.assert_close(observe(compiled, args), observe(scaled, args))


def test_inference_mode():
    layer, x = nn.Linear(3, 2).double(), randn(2, 4, 3)
    with torch.inference_mode():
        torch.testing.assert_close(compile_whole(layer)(x), layer(x))


def test_unknown_op_runs_eagerly_after_one_warning():
    def function(x):
        return torch.linalg.matrix_exp(x.sin())

    compiled = torch.compile(function, backend=backend)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            actual = observe(compiled, [randn(2, 2)])
    (warning,) = [w for w in caught if w.category is FallbackWarning]
    assert "linalg_matrix_exp" in str(warning.message)
    torch.testing.assert_close(actual, observe(function, [randn(2, 2)]))


def test_write_to_inputs_that_overlap_runs_eagerly():
    x = torch.zeros(3)
    with pytest.warns(FallbackWarning, match="shares memory"):
        result = torch.compile(lambda a, b: (a.add_(1), b * 2)[1], backend=backend)(x[:2], x[1:])
    assert result.tolist() == [2, 0]


def test_function_that_dynamo_does_not_trace_runs_eagerly():
    @torch.compiler.allow_in_graph
    def reverse(x):
        return Reversed.apply(x)

    x = randn(3)
    with pytest.warns(FallbackWarning, match="ReversedBackward"):
        torch.compile(lambda x: (reverse(x) + 3 * x).sum(), backend=backend)(x).backward()
    assert x.grad.tolist() == [2, 2, 2]
