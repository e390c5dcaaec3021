// Lowers the ops that guard a derivative against zeros, infinities and NaN.

#ifndef AD_TRANSFORMS_GUARDS_H
#define AD_TRANSFORMS_GUARDS_H

#include "AD/Transforms/Passes.h"

namespace mlir::ad {

/// Lowers `ad.needs_retry`, and `ad.sign` on scalars and vectors.
void lowerSignsAndRetries(Operation *root);

/// Lowers `ad.scale` on scalars and vectors, unless the options keep it.
void lowerScales(Operation *root, const DifferentiateOptions &options);

} // namespace mlir::ad

#endif // AD_TRANSFORMS_GUARDS_H
