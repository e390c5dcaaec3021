#ifndef AD_CODEGEN_FUSION_FORMKERNELS_H
#define AD_CODEGEN_FUSION_FORMKERNELS_H

#include "Model/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad::codegen {

/// Rewrites what lies across the steps of loops, where no single nest would see it.
void prepareLoops(ModuleOp module, bool fuses);
/// Adds run-time checks, and with `fuses` replaces tensor ops by `ad_kernel.launch` ops.
void formKernels(ModuleOp module, const Target &target, bool fuses);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_FUSION_FORMKERNELS_H
