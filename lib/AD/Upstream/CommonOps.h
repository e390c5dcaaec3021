#ifndef AD_UPSTREAM_COMMONOPS_H
#define AD_UPSTREAM_COMMONOPS_H

#include "mlir/IR/Operation.h"

namespace mlir::ad {

/// Upstream's CSE, in linear time. By itself it compares every two ops that differ only in their
/// regions, as the structured ops of a wide fan-out do.
void eliminateCommonOps(Operation *root);

} // namespace mlir::ad

#endif // AD_UPSTREAM_COMMONOPS_H
