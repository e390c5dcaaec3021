// What `ad.scatter_add` and `ad.scatter` share.

#ifndef AD_BUILDERS_SCATTER_H
#define AD_BUILDERS_SCATTER_H

#include "AD/IR/ADOps.h"

namespace mlir::ad {

arith::AtomicRMWKind getCombiner(Operation *scatter);

/// An `ad.scatter_add` for a sum, and else an `ad.scatter`. `getPosition` emits its region from the
/// position of an update.
Value createScatter(ImplicitLocOpBuilder &builder, arith::AtomicRMWKind combiner, Value updates,
                    Value destination, function_ref<SmallVector<Value>(ValueRange)> getPosition);

/// Replaces an `ad.scatter` that adds by `ad.scatter_add`, and leaves any other alone.
void preferScatterAdd(ScatterOp op);

/// What an element becomes when an update arrives. For `assign`, `old` may be null.
Value createCombination(ImplicitLocOpBuilder &builder, arith::AtomicRMWKind combiner, Value old,
                        Value update);

/// Emits whatever must hold before element `position` of `tensor` is accessed.
using PositionCheck = function_ref<void(ImplicitLocOpBuilder &, Value tensor, ValueRange position)>;

/// Replaces the op by loops that combine one update at a time.
void lowerToLoops(Operation *scatter, PositionCheck check = nullptr);

} // namespace mlir::ad

#endif // AD_BUILDERS_SCATTER_H
