#ifndef AD_CODEGEN_SIMPLIFY_SIMPLIFY_H
#define AD_CODEGEN_SIMPLIFY_SIMPLIFY_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad::codegen {

/// Inlines, folds, and reduces the tensor ops to the few kinds that fusion knows.
LogicalResult simplify(ModuleOp module);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_SIMPLIFY_SIMPLIFY_H
