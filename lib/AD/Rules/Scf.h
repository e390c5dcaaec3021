// What the rules of `scf` share.

#ifndef AD_RULES_SCF_H
#define AD_RULES_SCF_H

#include "AD/Builders/Loops.h"
#include "AD/Builders/Sizes.h"
#include "AD/IR/Rules.h"

namespace mlir::ad {

inline LoopBounds lookupBounds(RuleBuilder &b, scf::ForOp loop) {
  return {b.lookup(loop.getLowerBound()), b.lookup(loop.getUpperBound()), b.lookup(loop.getStep()),
          loop.getUnsignedCmp()};
}

/// The values from outside the op that its regions use, and that are linear.
SmallVector<Value> getLinearCaptures(TransposeBuilder &builder, Operation *op);

/// True for a read of a captured tensor whose cotangent an iteration can hand out by itself.
bool isSeparableRead(scf::ForallOp loop, OpOperand &use);

/// The states of a checkpointed loop, as its transpose needs them: from the last to the first. It
/// keeps a stack of states, and recomputes each from the nearest one before it.
class Checkpoints {
public:
  /// The state is the carries of `loop` that are not linear.
  Checkpoints(TransposeBuilder &builder, scf::ForOp loop, Index tripCount);

  /// What the reverse loop must carry. Empty if there is no state.
  SmallVector<Value> create();
  /// Maps the body's arguments to the state before `step`, and returns the next carries.
  SmallVector<Value> restore(ValueRange carries, Value step);

private:
  SmallVector<Value> read(ValueRange rows, Value row);
  SmallVector<Value> advance(ValueRange state, Value from, Value to);

  TransposeBuilder &b;
  scf::ForOp loop;
  Index tripCount;
  SmallVector<Value> inits, arguments, yielded;
  /// The distance between the lasting checkpoints of "sqrt". Null for "log".
  Value spacing;
};

} // namespace mlir::ad

#endif // AD_RULES_SCF_H
