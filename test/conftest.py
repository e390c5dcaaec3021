import os
import tempfile

# The tests neither read nor fill the user's cache.
_cache = tempfile.TemporaryDirectory(prefix="mlir-ad-tests-")
os.environ["MLIR_AD_CACHE_DIR"] = _cache.name
