#ifndef AD_UPSTREAM_MASKS_H
#define AD_UPSTREAM_MASKS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad {

/// Makes each masked load and store of a module in the LLVM dialect one that LLVM compiles rightly
/// for x86 without AVX-512.
void hideComputedMasks(ModuleOp module);

} // namespace mlir::ad

#endif // AD_UPSTREAM_MASKS_H
