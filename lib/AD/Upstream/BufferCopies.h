// Copies the tensors whose buffers One-Shot Bufferize of MLIR 22 would mistake.

#ifndef AD_UPSTREAM_BUFFERCOPIES_H
#define AD_UPSTREAM_BUFFERCOPIES_H

#include "AD/Analysis/Calls.h"

namespace mlir::ad {

class BufferCopies {
public:
  explicit BufferCopies(const CallGraph &calls) : calls(calls) {}

  void insert(func::FuncOp function);

private:
  /// It takes the results of a loop or a call for distinct buffers. If the body gives two of them
  /// one buffer, as the transpose of a sum does, a write to one shows in both.
  void separateOperands(Operation *terminator);
  /// Copies each operand that may be a view of an unsafe tensor.
  void copyOperands(Operation *user, function_ref<bool(Value)> isUnsafe);

  /// The tensor, and each that it may be a view of.
  DenseSet<Value> getViewed(Value tensor);
  BitVector getViewedArguments(func::FuncOp function, unsigned result);

  const CallGraph &calls;
  DenseMap<std::pair<Operation *, unsigned>, BitVector> viewedArguments;
};

} // namespace mlir::ad

#endif // AD_UPSTREAM_BUFFERCOPIES_H
