// What several transforms need to know about `scf` loops.

#ifndef AD_SUPPORT_LOOPS_H
#define AD_SUPPORT_LOOPS_H

#include "AD/Support/Sizes.h"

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

/// A plain loop, whose body is still empty.
scf::WhileOp createPlainWhile(ImplicitLocOpBuilder &builder, ValueRange inits);

/// Gives the results of `loop` from a plain loop, which takes its ops. The first region runs once
/// before that loop, and again after each step.
ValueRange rotateToPlainWhile(ImplicitLocOpBuilder &builder, scf::WhileOp loop);

/// A loop whose body is still empty.
scf::ForOp createFor(ImplicitLocOpBuilder &builder, OpFoldResult from, OpFoldResult to,
                     ValueRange inits);

/// A loop from 0 for each size, the first outermost. `body` maps the indices and the carries to the
/// next carries.
SmallVector<Value> createLoopNest(ImplicitLocOpBuilder &builder, ArrayRef<OpFoldResult> sizes,
                                  ValueRange inits,
                                  function_ref<SmallVector<Value>(ValueRange, ValueRange)> body);

/// The bounds of an `scf.for`.
struct LoopBounds {
  Value lower, upper, step;
  bool isUnsigned;

  /// A loop whose body is still empty.
  scf::ForOp createLoop(ImplicitLocOpBuilder &builder, ValueRange inits) const;
  Index getTripCount(ImplicitLocOpBuilder &builder) const;
  /// The number of the step that has a given induction variable.
  Value getStepNumber(ImplicitLocOpBuilder &builder, Value inductionValue) const;
  /// The induction variable in the step of a given number.
  Value getInductionValue(ImplicitLocOpBuilder &builder, Value number) const;
};

/// Replaces an op by one that has more operands and results, and the same regions.
Operation *extendOp(Operation *op, ValueRange operands, TypeRange results);

} // namespace mlir::ad

#endif // AD_SUPPORT_LOOPS_H
