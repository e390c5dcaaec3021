import numpy as np
import pytest
import scipy.stats

import mlir_ad as ad
from mlir_ad import random


@pytest.mark.parametrize(
    ("name", "distribution"),
    [("uniform", "uniform"), ("normal", "norm"), ("exponential", "expon"), ("gumbel", "gumbel_r")],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distribution(name, distribution, dtype):
    samples = getattr(random, name)(random.key(0), (20_000,), dtype)
    assert samples.dtype == dtype
    assert scipy.stats.kstest(samples, distribution).pvalue > 0.01


def test_keys_decide_the_numbers(run):
    draw = run(lambda key: random.bits(key, (4,)))
    key = random.key(1)
    keys = [key, *random.split(key), random.fold_in(key, 7), random.key(2**40 + 1)]
    assert len({int(x) for each in keys for x in draw(each)}) == 20
    assert draw(key).tolist() == random.bits(random.key(1), (4,)).tolist()
    assert ad.vmap(draw)(np.stack(keys)).tolist() == [draw(each).tolist() for each in keys]


def test_discrete_frequencies():
    key, p = random.key(3), np.array([0.2, 0.5, 0.3])
    for draws in (
        random.categorical(key, np.log(p), shape=(20_000,)),
        random.choice(key, 3, (20_000,), p=p),
    ):
        np.testing.assert_allclose(np.bincount(draws) / 20_000, p, atol=0.015)
    assert abs(random.bernoulli(key, 0.2, (20_000,)).mean() - 0.2) < 0.015
    assert set(random.randint(key, (200,), -2, 3).tolist()) == {-2, -1, 0, 1, 2}
    assert sorted(random.permutation(key, 100).tolist()) == list(range(100))
