#ifndef AD_UPSTREAM_BFLOAT_H
#define AD_UPSTREAM_BFLOAT_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad {

/// Where the processor lacks bf16, LLVM holds one in an f32 and calls `__truncsfbf2` to narrow it
/// again. libgcc has it only from version 13, so a module that uses bf16 gets its own.
void defineBFloatTruncation(ModuleOp module);

} // namespace mlir::ad

#endif // AD_UPSTREAM_BFLOAT_H
