#ifndef AD_CODEGEN_LOWER_LEFTOVERS_H
#define AD_CODEGEN_LOWER_LEFTOVERS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad::codegen {

/// Makes plain loops and scalars of the ops that no kernel took.
LogicalResult lowerLeftovers(ModuleOp module);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_LOWER_LEFTOVERS_H
