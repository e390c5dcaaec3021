import os
import tempfile

import pytest

import mlir_ad as ad

# The tests neither read nor fill the user's cache.
_cache = tempfile.TemporaryDirectory(prefix="mlir-ad-tests-")
os.environ["MLIR_AD_CACHE_DIR"] = _cache.name


@pytest.fixture(params=["eager", "jit"])
def run(request):
    """Decorates a function, once to run eagerly and once under `jit`."""
    return ad.jit if request.param == "jit" else lambda function: function
