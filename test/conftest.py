import os
import signal
import tempfile

import pytest

import mlir_ad as ad

# The tests neither read nor fill the user's cache.
_cache = tempfile.TemporaryDirectory(prefix="mlir-ad-tests-")
os.environ["MLIR_AD_CACHE_DIR"] = _cache.name

# A shell's background job inherits an ignored SIGINT, and the tests of Ctrl-C would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def three_threads():
    before = ad.config.read("threads")
    ad.config.update("threads", 3)
    yield
    ad.config.update("threads", before)
