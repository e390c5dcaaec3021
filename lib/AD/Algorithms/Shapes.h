// The sizes of the ops for which `isAlgorithm` holds.

#ifndef AD_ALGORITHMS_SHAPES_H
#define AD_ALGORITHMS_SHAPES_H

#include "AD/Builders/Sizes.h"

namespace mlir::ad {

/// How many leading dimensions are the batch.
int64_t getBatchRank(Operation *op);

SmallVector<Sizes> getResultSizes(ImplicitLocOpBuilder &builder, Operation *op);

/// Asserts what the verifier could not, since sizes are dynamic.
void assertSizesAgree(ImplicitLocOpBuilder &builder, Operation *op);

} // namespace mlir::ad

#endif // AD_ALGORITHMS_SHAPES_H
