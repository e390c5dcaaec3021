// What the steps of an `scf` loop hand to each other.

#ifndef AD_ANALYSIS_CARRIES_H
#define AD_ANALYSIS_CARRIES_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::ad {

/// A value that a loop hands from each step to the next.
struct Carry {
  Value init, argument, yielded;
};

/// The carry that `value` is the body's argument or the loop's result of, in an `scf.for` or a
/// plain `scf.while`.
std::optional<Carry> findCarry(Value value);

/// Whether the first region only tests its first argument, and hands all of them on.
bool isPlainWhile(scf::WhileOp loop);

} // namespace mlir::ad

#endif // AD_ANALYSIS_CARRIES_H
