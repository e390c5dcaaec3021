// Reduces `ad.sort` to sorts of integers.

#ifndef AD_ALGORITHMS_SORTING_H
#define AD_ALGORITHMS_SORTING_H

#include "AD/Builders/Sizes.h"
#include "AD/IR/ADOps.h"

namespace mlir::ad {

/// The first `count` positions of a stable sort of i32 or i64 keys, along their last dimension.
using IntegerSort = function_ref<Value(ImplicitLocOpBuilder &, Value keys, OpFoldResult count)>;

SmallVector<Value> sortByIntegers(ImplicitLocOpBuilder &builder, SortOp op, IntegerSort sort);

/// The elements at the positions `order`, along the last dimension.
Value takeInOrder(ImplicitLocOpBuilder &builder, Value tensor, Value order);

} // namespace mlir::ad

#endif // AD_ALGORITHMS_SORTING_H
