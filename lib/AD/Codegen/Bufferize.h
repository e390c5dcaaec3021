#ifndef AD_CODEGEN_BUFFERIZE_H
#define AD_CODEGEN_BUFFERIZE_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad::codegen {

/// Gives every tensor a buffer, and every kernel dense ones.
LogicalResult bufferize(ModuleOp module);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_BUFFERIZE_H
