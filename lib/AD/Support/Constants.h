// What is known of a value without running the program.

#ifndef AD_SUPPORT_CONSTANTS_H
#define AD_SUPPORT_CONSTANTS_H

#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "mlir/IR/Value.h"

namespace mlir::ad {

/// The scalar that every element of a value is known to equal, or null.
TypedAttr getSplatConstant(Value value);

/// Whether a value is known to be zero, or is undefined.
bool isKnownZero(Value value);

} // namespace mlir::ad

#endif // AD_SUPPORT_CONSTANTS_H
