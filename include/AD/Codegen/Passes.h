// The back end, as passes.

#ifndef AD_CODEGEN_PASSES_H
#define AD_CODEGEN_PASSES_H

#include "AD/Codegen/Options.h"

#include "mlir/Pass/Pass.h"

namespace mlir::ad {

/// Registers the dialects that the back end takes and makes, and the interfaces that it needs.
void registerCodegen(DialectRegistry &registry);

/// Registers `--ad-lower-to-llvm`, and the pass of each of its steps.
void registerCodegenPasses();

/// Lowers a module to the LLVM dialect. Each public function becomes an `AdFunction`.
std::unique_ptr<Pass> createLowerToLLVMPass(const CodegenOptions &options = {});

} // namespace mlir::ad

#endif // AD_CODEGEN_PASSES_H
