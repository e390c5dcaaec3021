// The interface by which a type of another dialect joins differentiation.

#ifndef AD_IR_TYPES_H
#define AD_IR_TYPES_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/Types.h"

#include "AD/IR/Types.h.inc"

namespace mlir::ad {

/// Whether the type is a tensor whose encoding says that it lacks some elements. Any other encoding
/// is taken to leave the meaning of its tensor alone.
bool isSparse(Type type);

} // namespace mlir::ad

#endif // AD_IR_TYPES_H
