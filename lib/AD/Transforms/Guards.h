// Lowers the ops that guard a derivative against zeros, infinities and NaN.

#ifndef AD_TRANSFORMS_GUARDS_H
#define AD_TRANSFORMS_GUARDS_H

#include "AD/Transforms/Passes.h"

namespace mlir::ad {

void lowerSigns(Operation *root);

/// Makes each `ad.needs_retry` a test for NaN.
void lowerRetries(Operation *root, const DifferentiateOptions &options);

/// Lowers `ad.scale` on scalars and vectors, unless the options keep it.
void lowerScales(Operation *root, const DifferentiateOptions &options);

} // namespace mlir::ad

#endif // AD_TRANSFORMS_GUARDS_H
