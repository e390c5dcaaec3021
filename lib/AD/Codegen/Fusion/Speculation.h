#ifndef AD_CODEGEN_FUSION_SPECULATION_H
#define AD_CODEGEN_FUSION_SPECULATION_H

#include "mlir/IR/Operation.h"

namespace mlir::ad::codegen {

/// True for an op that makes scalars or vectors, and cannot fail whichever checks have run.
bool isSafeEarlier(Operation *op);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_FUSION_SPECULATION_H
