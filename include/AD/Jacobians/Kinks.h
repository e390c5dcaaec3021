// Finds where a function is not smooth, and lets a caller choose the branch there.

#ifndef AD_JACOBIANS_KINKS_H
#define AD_JACOBIANS_KINKS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::ad {

/// An `abs`, `max`, `min` or ordering of floats that a derivative passes through. It has one kink
/// for each time that it runs, with a switching value: `x` for `abs(x)`, and otherwise the first
/// operand less the second.
struct KinkSite {
  /// "abs", "max", "min" or "comparison".
  StringRef kind;
  Location location;
  /// The sizes of the loops and batches around it, outermost first.
  SmallVector<int64_t> shape;
};

/// Adds two public functions to the module of `function`, which is simplified on the way:
///
/// - `<name>_switching` returns the switching values of each site in f64, or NaN where a branch
///   did not run.
/// - `<name>_forced` takes a last argument `tensor<?xi8>`, with a sign for each kink, site after
///   site in row-major order. It takes the branch that a switching value of that sign would.
///   A sign of 0 leaves the choice to the values, and a tie then counts as positive.
///
/// Kinks inside a custom rule are left to that rule. It is an error if their number is not static.
FailureOr<SmallVector<KinkSite>> exposeKinks(func::FuncOp function, ArrayRef<int64_t> wrt);

} // namespace mlir::ad

#endif // AD_JACOBIANS_KINKS_H
