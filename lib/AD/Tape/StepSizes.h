// Finds the sizes that are the same in every step of a loop, so that a tape can have rows.

#ifndef AD_TAPE_STEPSIZES_H
#define AD_TAPE_STEPSIZES_H

#include "mlir/IR/Operation.h"

namespace mlir::ad {

/// Rewrites each `tensor.dim` by `getSize`, and hoists index arithmetic out of loops.
void resolveSizes(Operation *root);

} // namespace mlir::ad

#endif // AD_TAPE_STEPSIZES_H
