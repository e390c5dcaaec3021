"""Values and gradients of ops, on samples from PyTorch's own database of ops.

Every second sample is rounded to whole numbers, so that it meets ties and kinks.
"""

import random

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("expecttest")
from torch.testing._internal.common_methods_invocations import op_db  # noqa: E402
from torch.utils import _pytree as pytree  # noqa: E402
from torch_comparison import observe  # noqa: E402

from mlir_ad._torch.capture import capture  # noqa: E402
from mlir_ad._torch.execution import CompiledGraph  # noqa: E402

SAMPLES_PER_OP = 4
TENSOR_OPS = """
    __getitem__ addbmm addcmul addmm addmv all amax argmax as_strided atan2 baddbmm bucketize cat
    cdist clamp clamp_max constant_pad_nd cummax cumprod cumsum diagonal diagonal_scatter div einsum
    fft.hfft fft.rfft2 flip fmax gather index_add index_copy index_fill index_put index_select lerp
    linalg.solve_triangular linalg.vector_norm logsumexp masked_fill masked_scatter matmul max
    maximum mean native_batch_norm native_group_norm native_layer_norm nan_to_num pow prod remainder
    repeat roll rsub scatter scatter_add select_scatter slice_scatter softmax sort special.xlog1py
    split stack std take tril unbind unfold var_mean where xlogy
"""
FUNCTIONAL_OPS = """
    adaptive_avg_pool2d adaptive_max_pool2d avg_pool2d avg_pool3d binary_cross_entropy_with_logits
    celu conv1d conv2d conv3d conv_transpose2d cross_entropy embedding gelu glu hardtanh huber_loss
    logsigmoid max_pool2d max_pool3d nll_loss normalize pad prelu rms_norm smooth_l1_loss softplus
    threshold unfold
"""
#: Rounding would take these out of their domains.
UNROUNDED_OPS = """
    linalg.cholesky linalg.det linalg.inv linalg.slogdet nn.functional.binary_cross_entropy topk
"""
NAMES = {
    *TENSOR_OPS.split(),
    *(f"nn.functional.{name}" for name in FUNCTIONAL_OPS.split()),
    *UNROUNDED_OPS.split(),
}
# That variant reads memory outside its operand.
OPS = [op for op in op_db if op.name in NAMES and op.full_name != "as_strided.partial_views"]


def as_graph(function, count):
    """Dynamo would take longer than all the rest."""
    graph = torch.fx.Graph()
    arguments = tuple(graph.placeholder(f"x{i}") for i in range(count))
    graph.output(graph.call_function(function, arguments))
    return torch.fx.GraphModule(torch.nn.Module(), graph)


def check(op, sample, rounds):
    leaves, structure = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [i for i, x in enumerate(leaves) if isinstance(x, torch.Tensor)]

    def prepare(x):
        is_rounded = rounds and x.is_floating_point()
        values = (x / 3).round() if is_rounded else x.clone()
        return values.detach().requires_grad_(x.requires_grad)

    def function(*tensors):
        given = dict(zip(places, tensors, strict=True))
        first, args, kwargs = pytree.tree_unflatten(
            [given.get(i, x) for i, x in enumerate(leaves)], structure
        )
        return pytree.tree_leaves(op.op(first, *args, **kwargs))

    args = [prepare(leaves[i]) for i in places]
    compiled = CompiledGraph(capture(as_graph(function, len(args)), args, keeps_symbols=False))
    actual, expected = observe(compiled, args), observe(function, args)
    for ours, theirs in zip(actual.pop("gradients"), expected.pop("gradients"), strict=True):
        if theirs is not None and theirs.numel():
            is_defined = theirs.isfinite()
            torch.testing.assert_close(ours[is_defined], theirs[is_defined])
    torch.testing.assert_close(actual, expected, equal_nan=True)


def test_every_name_is_known():
    assert {op.name for op in OPS} >= NAMES


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.full_name)
def test_op(op):
    torch.manual_seed(0)
    samples = [*op.sample_inputs("cpu", torch.float64, requires_grad=op.supports_autograd)]
    chosen = random.Random(0).sample(samples, min(SAMPLES_PER_OP, len(samples)))
    for number, sample in enumerate(chosen):
        check(op, sample, rounds=number % 2 and op.name not in UNROUNDED_OPS.split())
