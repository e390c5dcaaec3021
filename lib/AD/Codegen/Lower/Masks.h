#ifndef AD_CODEGEN_LOWER_MASKS_H
#define AD_CODEGEN_LOWER_MASKS_H

#include "Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad::codegen {

/// Makes each masked load and store of a module in the LLVM dialect one that LLVM compiles rightly.
void hideComputedMasks(ModuleOp module, const Target &target);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_LOWER_MASKS_H
