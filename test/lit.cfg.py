# ruff: noqa: F821 (lit provides `config`)
import os
import shutil
from pathlib import Path

import lit.formats

tests = Path(__file__).parent
config.name = "mlir-ad"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
# These hold the inputs of other tests.
config.excludes = ["cases", "Inputs", "peers", "python"]
config.test_source_root = str(tests)
config.test_exec_root = f"{config.ad_build}/test"
config.environment["PATH"] = os.pathsep.join(
    [f"{config.ad_build}/bin", config.llvm_tools, os.environ["PATH"]]
)
config.environment["CC"], config.environment["CXX"] = config.compilers
config.substitutions += [
    ("%build", config.ad_build),
    ("%cmake", config.cmake),
    ("%plugin", config.ad_plugin),
    ("%root", str(tests.parent)),
]
if shutil.which("qemu-aarch64"):
    config.available_features.add("qemu-aarch64")
