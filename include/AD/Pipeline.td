// The reference of the two pipelines that Pipeline.cpp registers. No code is generated from it.

#ifndef AD_PIPELINE_TD
#define AD_PIPELINE_TD

include "mlir/Pass/PassBase.td"

def Pipeline : Pass<"ad-pipeline", "::mlir::ModuleOp"> {
  let summary = "Resolves every request, and lowers the result to the LLVM dialect";
  let description = [{
    Runs `--ad-differentiate=lower-linear-ops=false` and then `--ad-lower-to-llvm`. It takes the
    options `ties` and `strong-zero` of the first, and `triple`, `cpu` and `threads` of the second.
    With `remarks=true` it names each op that no tuned kernel takes.

    ```sh
    ad-opt in.mlir --ad-derive="func=f mode=grad" --ad-pipeline="cpu=x86-64-v3"
    ```
  }];
}

def Compile : Pass<"ad-compile", "::mlir::ModuleOp"> {
  let summary = "Resolves every request, and writes machine code and a C header";
  let description = [{
    Takes the options of `--ad-pipeline`, and `output`, which names a `.o` or `.so` file. The header
    goes beside that file. [Calling gradients from C](ahead-of-time.md) shows how to use both.

    ```sh
    ad-opt in.mlir --ad-derive="func=f mode=grad" --ad-compile=output=f.o -o /dev/null
    ```
  }];
}

#endif // AD_PIPELINE_TD
