#ifndef AD_TRANSFORMS_PLAINPRODUCTS_H
#define AD_TRANSFORMS_PLAINPRODUCTS_H

#include "AD/Analysis/Calls.h"

namespace mlir::ad {

/// Takes the guards out of matrix products and convolutions, which other compilers know only if
/// they are plain. An `ad.needs_retry` runs them again with guards if a NaN comes out.
void unguardProducts(func::FuncOp function, CallGraph &calls);

} // namespace mlir::ad

#endif // AD_TRANSFORMS_PLAINPRODUCTS_H
