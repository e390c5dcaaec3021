// Puts values and bodies in the place of ops.

#ifndef AD_BUILDERS_INLINE_H
#define AD_BUILDERS_INLINE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::ad {

inline void replaceOp(Operation *op, ValueRange values) {
  op->replaceAllUsesWith(values);
  op->erase();
}

/// Replaces a call by a copy of a body that has one block, and returns the ops of the copy.
SmallVector<Operation *> inlineCall(Operation *call, func::FuncOp callee);

/// Moves the ops of a block to the insertion point, and returns what its terminator was given.
SmallVector<Value> inlineBlock(OpBuilder &builder, Block &block, ValueRange arguments);

} // namespace mlir::ad

#endif // AD_BUILDERS_INLINE_H
