// Which signs an op's result may have, in exact arithmetic. That rules out most poles: the root of
// a sum of squares plus a constant, or the logarithm of a sum of exponentials, never meets one.

#ifndef AD_ANALYSIS_SIGNS_H
#define AD_ANALYSIS_SIGNS_H

#include "mlir/IR/Operation.h"

namespace mlir::ad {

/// A set of the bits below. It is empty for a value that nothing has reached yet.
using Signs = uint8_t;
constexpr Signs kNegative = 1, kZero = 2, kPositive = 4, kAnySign = 7;

/// Whether the op only moves or repeats its operands' elements, or runs its regions.
bool onlyMoves(Operation *op);

/// The signs of the results of an op that does more than move elements.
Signs computeSigns(Operation *op, function_ref<Signs(Value)> getSigns);

} // namespace mlir::ad

#endif // AD_ANALYSIS_SIGNS_H
