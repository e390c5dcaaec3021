// Builds `scf` loops, and counts their steps.

#ifndef AD_BUILDERS_LOOPS_H
#define AD_BUILDERS_LOOPS_H

#include "AD/Builders/Sizes.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::ad {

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

#endif // AD_BUILDERS_LOOPS_H
