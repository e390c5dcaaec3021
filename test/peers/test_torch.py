import numpy as np
import pytest

import mlir_ad.numpy as jnp

torch = pytest.importorskip("torch")
from mlir_ad.torch import wrap  # noqa: E402


def tensors(*shapes, dtype=torch.float64):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]


@wrap
def layer(p, x, power=2):
    y = jnp.tanh(x @ p["w"]) ** power
    return {"y": y, "total": y.sum(), "best": jnp.argmax(y)}


def outputs(w, x):
    result = layer({"w": w}, x.T, power=3)
    return result["y"], result["total"]


def test_value():
    w, x = tensors((3, 2), (4, 3))
    result, wanted = layer({"w": w}, x), torch.tanh(x @ w) ** 2
    torch.testing.assert_close(
        result, {"y": wanted, "total": wanted.sum(), "best": wanted.argmax()}
    )


def test_derivatives_of_two_orders():
    assert torch.autograd.gradcheck(outputs, tensors((3, 2), (3, 4)), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(outputs, tensors((3, 2), (3, 4)))


def test_complex_convention():
    assert torch.autograd.gradcheck(
        wrap(lambda z: z * jnp.conj(z) * z), tensors(3, dtype=torch.complex128)
    )


def test_bfloat16():
    (x,) = tensors(3, dtype=torch.bfloat16)
    wrap(lambda x: (x * x).sum())(x).backward()
    torch.testing.assert_close(x.grad, 2 * x.detach())


def test_tensors_are_arguments_too():
    np.testing.assert_array_equal(jnp.add(torch.arange(3.0), 1), [1, 2, 3])


@pytest.mark.parametrize("use", [lambda w: w, lambda w: w.T, torch.sin, lambda w: w.sum().item()])
def test_closed_over_parameter_is_refused(use):
    weight, x = tensors((2, 2), (2, 2))
    with pytest.raises(TypeError, match="Pass the tensor as an argument"):
        wrap(lambda x: x * use(weight))(x)


def test_closed_over_constant_is_refused_once_it_requires_grad():
    weight, x = tensors(2, 2)
    frozen = weight.detach().clone()
    f = wrap(lambda x: x * frozen * weight.detach() * weight.shape[0])
    torch.testing.assert_close(f(x), 2 * x * frozen**2)
    frozen.requires_grad_()
    with pytest.raises(TypeError, match="Pass the tensor as an argument"):
        f(x)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: torch.func.grad(f, (0, 1)),
        torch.func.jacrev,
        torch.func.jacfwd,
        torch.func.hessian,
        lambda f: lambda w, x: torch.func.jvp(f, (w, x), (w * 2, x * 3)),
        lambda f: torch.func.vmap(torch.func.grad(f), (None, 0)),
        lambda f: torch.func.grad(lambda w, x: torch.func.vmap(f, (1, None))(w, x).sum()),
    ],
)
def test_under_torch_func(transform):
    ours = wrap(lambda w, x: jnp.sum(jnp.tanh(x @ w) ** 2))
    args = tensors((3, 2), (4, 3))
    expected = transform(lambda w, x: torch.sum(torch.tanh(x @ w) ** 2))(*args)
    torch.testing.assert_close(transform(ours)(*args), expected)


def test_closing_over_a_tensor_that_torch_func_tracks():
    def loss(w):
        return wrap(lambda x: jnp.sum(x * w))(torch.ones(3))

    with pytest.raises((TypeError, RuntimeError)):
        torch.func.grad(loss)(torch.ones(3))


def test_inside_torch_compile():
    sine = wrap(jnp.sin)
    (x,) = tensors(3)
    torch.compile(lambda x: sine(2 * x).sum(), backend="eager")(x).backward()
    torch.testing.assert_close(x.grad, 2 * torch.cos(2 * x))
