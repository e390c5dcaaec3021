#ifndef AD_RULES_LINALGBATCH_H
#define AD_RULES_LINALGBATCH_H

#include "AD/IR/Rules.h"

namespace mlir::ad {

/// Copies a block of scalar code for one row of the batch, and returns what it yields. Fails if it
/// does anything with a batched tensor from outside but read elements.
FailureOr<SmallVector<Value>> copyForRow(BatchBuilder &builder, Block &block, ValueRange arguments,
                                         Value row);

} // namespace mlir::ad

#endif // AD_RULES_LINALGBATCH_H
