// The bounds that docs/limits.md states. They keep recursion off the end of the stack, and stop
// work that would not end in useful time.

#ifndef AD_IR_LIMITS_H
#define AD_IR_LIMITS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad {

/// Refuses regions that nest deeper than `maxNesting`, and shapes of too high a rank or size.
/// `root` is a module or a function.
LogicalResult checkNestingAndShapes(Operation *root, int maxNesting);

/// For each function, the most derivatives inside each other that a call of it asks for. Refuses
/// too many.
FailureOr<llvm::StringMap<int>> countOrders(ModuleOp module);

constexpr int kMaxNestingToDifferentiate = 64;
/// Differentiation turns the dimensions of some ops into loops.
constexpr int kMaxNestingToCompile = 256;

} // namespace mlir::ad

#endif // AD_IR_LIMITS_H
