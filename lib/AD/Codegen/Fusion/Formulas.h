#ifndef AD_CODEGEN_FUSION_FORMULAS_H
#define AD_CODEGEN_FUSION_FORMULAS_H

#include "Model/Target.h"

#include "mlir/IR/Operation.h"

namespace mlir::ad::codegen {

/// Computes scalar elementary functions that do not depend on each other, such as the sines of an
/// unrolled arm's joints, in the lanes of one vector.
void packFormulas(Operation *function, const Target &target);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_FUSION_FORMULAS_H
