#ifndef AD_SUPPORT_SLICES_H
#define AD_SUPPORT_SLICES_H

#include "mlir/IR/Operation.h"

namespace mlir::ad {

/// Rewrites the rank-reducing slices that MLIR 22 would miscompile, or crash on.
void protectSlices(Operation *root);

} // namespace mlir::ad

#endif // AD_SUPPORT_SLICES_H
