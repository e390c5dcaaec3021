#ifndef AD_BUILDERS_SCATTER_H
#define AD_BUILDERS_SCATTER_H

#include "AD/IR/ADOps.h"

namespace mlir::ad {

/// Emits whatever must hold before element `position` of `tensor` is accessed.
using PositionCheck = function_ref<void(ImplicitLocOpBuilder &, Value tensor, ValueRange position)>;

/// Replaces the op by loops that add one update at a time.
void lowerToLoops(ScatterAddOp op, PositionCheck check = nullptr);

} // namespace mlir::ad

#endif // AD_BUILDERS_SCATTER_H
