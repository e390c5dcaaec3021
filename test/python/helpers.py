import sys

import numpy as np

import mlir_ad as ad


def assert_close(got, wanted, tolerance=1e-11):
    """Compares trees, and their structures and shapes."""
    assert ad.tree.structure(got) == ad.tree.structure(wanted)
    for x, y in zip(ad.tree.leaves(got), ad.tree.leaves(wanted), strict=True):
        assert np.shape(x) == np.shape(y)
        np.testing.assert_allclose(np.asarray(x), np.asarray(y), tolerance, tolerance)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape)


def line(offset=0):
    """A pattern for the location of the calling line, plus `offset`."""
    frame = sys._getframe(1)
    return rf"{frame.f_code.co_filename.rpartition('/')[2]}\"?:{frame.f_lineno + offset}\b"


def differences(function, x, step=1e-6):
    """The Jacobian by central differences, with the axes of `x` last."""
    steps = step * np.eye(x.size).reshape(-1, *x.shape)
    columns = [
        (np.asarray(function(x + h)) - np.asarray(function(x - h))) / (2 * step) for h in steps
    ]
    return np.stack(columns, -1).reshape(columns[0].shape + x.shape)
