// Packs any number of residuals into a fixed number of flat tensors, one for each element type.
// The tape of a recursive function is a tree, and only in this form does it have a type.

#ifndef AD_TAPE_PACKING_H
#define AD_TAPE_PACKING_H

#include "mlir/IR/Builders.h"

namespace mlir::ad {

/// `elements` must have `index`, for the dynamic sizes, and the element type of each value.
SmallVector<Value> pack(ImplicitLocOpBuilder &builder, ValueRange values, ArrayRef<Type> elements);

SmallVector<Value> unpack(ImplicitLocOpBuilder &builder, ValueRange packed, TypeRange types);

} // namespace mlir::ad

#endif // AD_TAPE_PACKING_H
