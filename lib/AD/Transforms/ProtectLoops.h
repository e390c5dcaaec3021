#ifndef AD_TRANSFORMS_PROTECTLOOPS_H
#define AD_TRANSFORMS_PROTECTLOOPS_H

#include "mlir/IR/Operation.h"

namespace mlir::ad {

/// Rewrites the derived loops that stock MLIR 22 would miscompile, or make quadratic.
void protectLoops(Operation *root);

} // namespace mlir::ad

#endif // AD_TRANSFORMS_PROTECTLOOPS_H
