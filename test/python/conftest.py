import pytest

import mlir_ad as ad


@pytest.fixture(params=["eager", "jit"])
def run(request):
    """Decorates a function, once to run eagerly and once under `jit`."""
    return ad.jit if request.param == "jit" else lambda function: function
