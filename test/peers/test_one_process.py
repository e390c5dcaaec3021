import subprocess
import sys

import pytest

PRODUCTS = {
    "mlir_ad": "import mlir_ad; results.append(mlir_ad.jit(lambda a: a @ a)(x))",
    "jax": "import jax; results.append(jax.jit(lambda a: a @ a)(x))",
    "torch": "import torch; results.append(torch.tensor(x) @ torch.tensor(x))",
}


@pytest.mark.parametrize("order", ["mlir_ad jax torch mlir_ad", "torch jax mlir_ad torch"])
def test_thread_pools_and_compilers_coexist(order):
    pytest.importorskip("torch")
    lines = ["import numpy as np", "x, results = np.ones((400, 400), np.float32), []"]
    lines += [*map(PRODUCTS.get, order.split()), "print(*(int(y.min()) for y in results))"]
    assert subprocess.check_output([sys.executable, "-c", "\n".join(lines)]).split() == [b"400"] * 4
