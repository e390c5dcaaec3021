#ifndef AD_JACOBIANS_NORMALIZE_H
#define AD_JACOBIANS_NORMALIZE_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad {

/// Inlines every call that is not recursive, makes sizes static where they can be, and leaves
/// arithmetic on tensors only in the bodies of `linalg.generic`.
LogicalResult normalize(ModuleOp module);

} // namespace mlir::ad

#endif // AD_JACOBIANS_NORMALIZE_H
