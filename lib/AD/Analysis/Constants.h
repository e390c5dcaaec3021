// What is known of a value without running the program.

#ifndef AD_ANALYSIS_CONSTANTS_H
#define AD_ANALYSIS_CONSTANTS_H

#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "mlir/IR/Value.h"

namespace mlir::ad {

/// The scalar that every element of a value is known to equal, or null.
TypedAttr getSplatConstant(Value value);

/// The exponent of a power, if it is a constant.
std::optional<double> getConstantExponent(Operation *power);

/// Whether a value is known to be zero, or is undefined. If given, `getReturned` gives the
/// value that a call's callee returns for one of its results, or null.
bool isKnownZero(Value value, function_ref<Value(OpResult)> getReturned = nullptr);

} // namespace mlir::ad

#endif // AD_ANALYSIS_CONSTANTS_H
