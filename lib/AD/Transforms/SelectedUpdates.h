#ifndef AD_TRANSFORMS_SELECTEDUPDATES_H
#define AD_TRANSFORMS_SELECTEDUPDATES_H

#include "mlir/IR/Operation.h"

namespace mlir::ad {

/// Where one condition chooses between a tensor and an update of a part of it, chooses for just
/// that part. The update and its transpose can then be in place.
void narrowSelectedUpdates(Operation *root);

} // namespace mlir::ad

#endif // AD_TRANSFORMS_SELECTEDUPDATES_H
