"""The functions of `mlir_ad.jax` take and return what JAX's do."""

import dataclasses
import functools
import pickle
import sys
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import io_callback
from jax_checks import assert_same, check_gradient, check_values

import mlir_ad as ad
import mlir_ad.jax

jax.config.update("jax_enable_x64", True)
X = np.linspace(0.5, 2, 4)


@functools.partial(jax.tree_util.register_dataclass, data_fields=["w", "b"], meta_fields=["power"])
@dataclasses.dataclass
class Layer:
    w: jax.Array
    b: jax.Array
    power: int

    def __call__(self, x):
        return jnp.sum((self.w * x + self.b) ** self.power)


@pytest.mark.parametrize("has_x64", [False, True])
def test_dtypes_and_weak_types(has_x64):
    def mix(a, b):
        return a * 2, a + b, jnp.sin(b), 3

    ours, theirs = mlir_ad.jax.jit(mix), jax.jit(mix)
    with jax.enable_x64(has_x64):
        halves = jnp.ones(2, jnp.bfloat16), np.ones(2, "f2")
        for a in [1, 2.5, True, 1j, X[:2], np.arange(2), np.float64(2), jnp.asarray(2.0), *halves]:
            for _ in range(2):
                got, want = ours(a, halves[0]), theirs(a, halves[0])
                assert_same(got, want)
                assert [*map(jax.typeof, got)] == [*map(jax.typeof, want)]
        check_gradient(lambda x: jnp.sin(x).sum(), X)


def test_one_function_follows_the_options_of_jax():
    double = mlir_ad.jax.jit(lambda x: 2 * x)
    assert double(X).dtype == np.float64
    with jax.enable_x64(False):
        assert double(X).dtype == np.float32
        with pytest.raises(OverflowError):
            double(2**40)
    assert double(X).dtype == np.float64


def test_containers_keywords_and_static_arguments():
    def apply(layer, mode, x, *, scale, shift=None):
        return [layer(x) * scale if mode == "scaled" else layer(x), {1.5: shift}], Layer(x, x, 1)

    ours, theirs = (jit(apply, static_argnames="mode") for jit in (mlir_ad.jax.jit, jax.jit))
    for power, mode in [(2, "scaled"), (3, "scaled"), (3, "plain"), (2, "scaled")]:
        layer = Layer(jnp.asarray(X), 0.5, power)
        assert_same(ours(layer, mode, X, scale=3), theirs(layer, mode, X, scale=3))
        assert_same(ours(layer, x=X, scale=3, mode=mode), theirs(layer, mode, X, scale=3))
    with pytest.raises(TypeError, match="static_argnums"):
        mlir_ad.jax.jit(apply)(layer, "plain", X, scale=1)
    with pytest.raises(ValueError, match="cannot be hashed"):
        ours(layer, [], X, scale=1)


def test_typed_keys():
    def draw(key):
        key, other = jax.random.split(key)
        return jax.random.split(key, 3), jax.random.normal(other, (2,))

    for key in (jax.random.key(1), jax.random.PRNGKey(1), jax.random.key(2)):
        check_values(draw, key)


def test_options_of_grad():
    def loss(layer, x, count):
        return layer(x) * count, {"x": 2 * x, "count": count}

    args = Layer(X, 0.5, 2), X, 3
    check_gradient(loss, *args, has_aux=True, argnums=(1, 0))
    check_gradient(loss, *args, has_aux=True, argnums=(0, 2), allow_int=True)
    check_gradient(jnp.sin, 1 + 2j, holomorphic=True)
    assert_same(
        mlir_ad.jax.grad(loss, -2, True)(*args), jax.grad(loss, 1, True)(*args[:2], jnp.asarray(3))
    )
    assert mlir_ad.jax.grad(lambda n, x: x**n, 1, static_argnums=0)(3, 2.0) == 12


@pytest.mark.parametrize(
    ("fun", "x", "options", "message"),
    [
        (jnp.sin, X, {}, "scalar output"),
        (lambda x: (x, x), 1.0, {}, "scalar output"),
        (jnp.sin, 1.0, {"has_aux": True}, "must return a pair"),
        (jnp.sin, 1, {}, "allow_int"),
        (jnp.sin, 1j, {}, "real floating-point output"),
        (jnp.sin, 1.0, {"argnums": 1}, "out of range"),
    ],
)
def test_misuse_of_grad(fun, x, options, message):
    with pytest.raises(TypeError, match=message):
        mlir_ad.jax.grad(fun, **options)(x)


def test_a_later_call_runs_none_of_our_python():
    step = mlir_ad.jax.value_and_grad(lambda p, x: jnp.sum(p["w"] * x) * p["scale"])
    args, calls = ({"w": jnp.asarray(X), "scale": 2.0}, X), []
    step(*args)
    sys.setprofile(
        lambda frame, event, _: event == "call" and calls.append(frame.f_globals["__name__"])
    )
    try:
        value, _ = step(*args)
    finally:
        sys.setprofile(None)
    assert [module for module in calls if not module.startswith("jax.")] == []
    assert value == 2 * X @ X


def test_arguments_are_not_copied():
    total, large = mlir_ad.jax.jit(lambda a, b: (a + b).sum()), np.ones(2**20)
    with jax.enable_x64(False):
        args = large, jnp.asarray(large)
        total(*args)
        tracemalloc.start()
        assert total(*args) == 2**21
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 2**16


def test_results_outlive_later_calls():
    double, x = mlir_ad.jax.jit(lambda x: (x, 2 * x)), np.ones(10_000)
    results = [double(x * i) for i in range(4)]
    kept = double(x)
    x[:] = 7
    assert [float(pair[1].sum()) for pair in results] == [0, 2e4, 4e4, 6e4]
    assert (kept[0] == 1).all()


def test_callbacks(capsys):
    seen = []

    def count(x):
        seen.append(float(x))
        return np.int32(len(seen))

    def step(total, x):
        jax.debug.print("x = {x}", x=x)
        io_callback(count, jax.ShapeDtypeStruct((), np.int32), x, ordered=True)
        number = io_callback(count, jax.ShapeDtypeStruct((), np.int32), 0.0, ordered=True)
        return total + jax.pure_callback(np.exp, x, x), number

    total, numbers = mlir_ad.jax.jit(lambda xs: jax.lax.scan(step, 0.0, xs))(X)
    assert np.isclose(total, np.exp(X).sum())
    assert numbers.tolist() == [2, 4, 6, 8] and seen[::2] == X.tolist()
    assert capsys.readouterr().out == "".join(f"x = {x}\n" for x in X)


def test_a_gradient_prints_once(capsys):
    def loss(x):
        jax.debug.print("{}", x)
        return x * x

    assert mlir_ad.jax.grad(loss)(3.0) == 6
    assert capsys.readouterr().out == "3.0\n"


def test_a_callback_of_the_wrong_type():
    with pytest.raises(TypeError, match=r"returned \[float64\[2\]\]"):
        mlir_ad.jax.jit(lambda x: jax.pure_callback(lambda x: x[:2], x, x))(X)


def test_an_unknown_primitive_is_named_with_its_line():
    impostor = jax.extend.core.Primitive("sin")
    impostor.def_abstract_eval(lambda x: x)

    def model(x):
        return jax.lax.map(impostor.bind, x)

    line = model.__code__.co_firstlineno + 1
    with pytest.raises(mlir_ad.jax.UnsupportedError, match=rf"test_jax_calls.py:{line}: .*'sin'"):
        mlir_ad.jax.jit(model)(X)


def test_an_error_of_tracing_names_the_argument():
    def branch(mode, params):
        return 1.0 if params["w"] > 0 else 0.0

    with pytest.raises(jax.errors.TracerBoolConversionError, match=r"branch.*params\['w'\]"):
        mlir_ad.jax.jit(branch, static_argnums=0)("fast", {"w": 1.0})


def test_an_unknown_dtype_is_refused():
    with pytest.raises(mlir_ad.jax.UnsupportedError, match="float8_e5m2"):
        mlir_ad.jax.jit(lambda x: x.astype(jnp.float8_e5m2).astype(float))(X)


def test_a_parameter_of_a_later_release_is_refused(monkeypatch):
    monkeypatch.setattr(jax.lax.neg_p, "abstract_eval", lambda x, twice: (x, frozenset()))
    with pytest.raises(mlir_ad.jax.UnsupportedError, match="'neg': its parameter twice=True"):
        mlir_ad.jax.jit(lambda x: jax.lax.neg_p.bind(x, twice=True))(X)


def test_source_lines_reach_the_ir():
    def model(x):
        y = jnp.tanh(x)
        return jnp.linalg.norm(y)

    text = mlir_ad.jax.grad(model).lower(jax.ShapeDtypeStruct((3,), float)).as_text()
    for offset in (1, 2):
        assert f'test_jax_calls.py":{model.__code__.co_firstlineno + offset}:' in text


def test_inside_transformations_of_jax():
    def loss(w, x):
        return jnp.sum(jnp.sin(w * x) ** 2)

    def use(jit, grad):
        def train(w, x):
            return w - grad(lambda w: jit(loss)(w, x))(w)

        yield jit(train)(X, X)
        yield jax.jit(train)(X, X)
        yield jax.vmap(train, (None, 0))(X, np.outer(X, X))
        yield jax.grad(lambda x: train(X, x).sum())(X)
        yield grad(lambda x: train(X, x).sum())(X)

    assert_same([*use(mlir_ad.jax.jit, mlir_ad.jax.grad)], [*use(jax.jit, jax.grad)])


def test_pickling_and_caches():
    slope = pickle.loads(pickle.dumps(mlir_ad.jax.grad(jax.lax.sin)))
    assert slope(0.0) == 1
    ad.clear_caches()
    assert slope(0.0) == 1
    with jax.disable_jit():
        assert mlir_ad.jax.grad(lambda x: x * x if x > 0 else x)(3.0) == 6


def test_our_errors_point_here():
    for fun in (
        jnp.sin,
        jax.nn.softmax,
        lambda x: jax.lax.add(x, x),
        lambda x: jnp.ones(4) @ jnp.asarray(x),
    ):
        with pytest.raises(TypeError, match=r"mlir_ad\.jax"):
            ad.jit(fun)(X)
    with pytest.raises(TypeError, match=r"mlir_ad\.jax"):
        ad.grad(jnp.sin)(1.0)
