// One-Shot Bufferize of MLIR 22 takes the results of a loop or a call for distinct buffers. If the
// body gives two of them one buffer, as the transpose of a sum does, a write to one shows in both.

#ifndef AD_TRANSFORMS_SHAREDRESULTS_H
#define AD_TRANSFORMS_SHAREDRESULTS_H

#include "AD/Support/Calls.h"

namespace mlir::ad {

class SharedResults {
public:
  explicit SharedResults(const CallGraph &calls) : calls(calls) {}

  /// Copies each result of the function, or of a loop in it, that may share another's buffer.
  void separate(func::FuncOp function);

private:
  void separateOperands(Operation *terminator);

  /// The tensor, and each that it may be a view of.
  DenseSet<Value> getViewed(Value tensor);
  BitVector getViewedArguments(func::FuncOp function, unsigned result);

  const CallGraph &calls;
  DenseMap<std::pair<Operation *, unsigned>, BitVector> viewedArguments;
};

} // namespace mlir::ad

#endif // AD_TRANSFORMS_SHAREDRESULTS_H
