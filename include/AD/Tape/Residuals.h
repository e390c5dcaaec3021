// Decides which values of a primal block its linear block is handed, and which it recomputes.

#ifndef AD_TAPE_RESIDUALS_H
#define AD_TAPE_RESIDUALS_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::ad {

class Residuals {
public:
  enum class Scope {
    /// Recomputes only constants and fills, since a tape should hold what the primal has anyway.
    Function,
    /// Also recomputes what is cheap to get from other residuals or from outside.
    Branch,
    /// Also recomputes whatever does not vary from step to step.
    Loop,
  };

  /// `linear` uses values of `primal`. `given` is an argument of `primal` that need not be saved.
  Residuals(Block &primal, Block &linear, Scope scope, Value given = nullptr);

  /// In a branch or a loop, a value of a `DifferentiableType` is saved in its storage type.
  ArrayRef<Value> getSaved() const { return stored; }

  /// Makes the linear block use `restored` for the saved values, and `given` for the given one.
  /// `builder` is in that block, after those values and before their uses.
  void restore(OpBuilder &builder, ValueRange restored, Value given = nullptr);

private:
  struct Plan {
    SmallVector<Value> saved;
    /// Last to first.
    SmallVector<Operation *> recomputed;
  };

  /// With `offersCarries`, arguments of the block may be saved only to recompute other values.
  Plan makePlan(Block &primal, Scope scope, bool offersCarries) const;

  Value given;
  SmallVector<OpOperand *> uses;
  Plan plan;
  SmallVector<Value> stored;
};

} // namespace mlir::ad

#endif // AD_TAPE_RESIDUALS_H
