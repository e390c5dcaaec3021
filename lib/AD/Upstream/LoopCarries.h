// Keeps the carries of derived loops clear of the faults of stock MLIR 22.

#ifndef AD_UPSTREAM_LOOPCARRIES_H
#define AD_UPSTREAM_LOOPCARRIES_H

#include "mlir/IR/Operation.h"

namespace mlir::ad {

/// Rewrites the loops that it would miscompile, or make quadratic.
void protectLoops(Operation *root);

} // namespace mlir::ad

#endif // AD_UPSTREAM_LOOPCARRIES_H
