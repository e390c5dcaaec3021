# ruff: noqa: F821 (lit provides `config`)
import os
import shutil
import sys
from pathlib import Path

import lit.formats

tests = Path(__file__).parent
config.name = "mlir-ad"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
# These hold the inputs of other tests.
config.excludes = ["cases", "Inputs", "peers", "python", "support"]
config.test_source_root = str(tests)
config.test_exec_root = f"{config.ad_build}/test"
config.environment["PATH"] = os.pathsep.join(
    [f"{config.ad_build}/bin", config.llvm_tools, os.environ["PATH"]]
)
config.environment.update(zip(("CC", "CXX"), config.compilers, strict=True))
config.environment.update(zip(("CFLAGS", "CXXFLAGS", "LDFLAGS"), config.flags, strict=True))
config.substitutions += [
    # A fixed target, so that a decision does not depend on the machine.
    ("%target", "triple=x86_64-linux-gnu cpu=skylake-avx512 threads=2"),
    (
        "%stock-bufferize",
        "mlir-opt --one-shot-bufferize='bufferize-function-boundaries "
        "allow-return-allocs-from-loops "
        "function-boundary-type-conversion=identity-layout-map'",
    ),
    ("%build", config.ad_build),
    ("%cmake", config.cmake),
    ("%plugin", config.ad_plugin),
    ("%preload", f"env 'LD_PRELOAD={os.environ.get('SANITIZER_RUNTIME', '')}'"),
    ("%python", sys.executable),
    ("%runner-utils", f"{config.llvm_tools}/../lib/libmlir_c_runner_utils.so"),
    ("%root", str(tests.parent)),
]
if shutil.which("qemu-aarch64"):
    config.available_features.add("qemu-aarch64")
