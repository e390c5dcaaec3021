// Chooses between the ways to batch: op by op, or as one parallel loop over the batch.

#ifndef AD_TRANSFORMS_BATCHPLAN_H
#define AD_TRANSFORMS_BATCHPLAN_H

#include "AD/Analysis/Calls.h"
#include "AD/Analysis/Flow.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::ad {

/// What some ops do for one element of a batch.
struct ElementWork {
  ElementWork &operator+=(const ElementWork &other);

  /// The scalar ops that depend on the batch, and those that the batch could share.
  double own = 0, shared = 0;
  /// The elements of the largest tensor that a batched op in a loop computes with.
  double largest = 0;
  /// No op has side effects, or is large enough to fill vectors by itself.
  bool isSmall = true;
  /// Lanes can run every op.
  bool isPlain = true;
  bool hasLoop = false, hasDivergentLoop = false;
};

/// True if both sides are a few ops on single numbers, which cannot fail. To run both and select
/// then costs little, and fuses with the ops around it.
bool isCheapToSelect(scf::IfOp branch);

class BatchPlan {
public:
  /// `size` may be dynamic.
  BatchPlan(FlowAnalysis &flows, CallGraph &calls, int64_t size)
      : flows(flows), calls(calls), size(size) {}

  ElementWork measure(ArrayRef<Operation *> ops, const Reached &batched);
  ElementWork measure(Operation *op, const Reached &batched);
  /// Whether one parallel loop around the work beats batching each op. `inputs` are what it reads.
  bool prefersLoop(const ElementWork &work, ValueRange inputs, const Reached &batched) const;

private:
  ElementWork measureCall(Operation *call, func::FuncOp callee, const Reached &batched);

  FlowAnalysis &flows;
  CallGraph &calls;
  int64_t size;
  std::map<std::pair<Operation *, Positions>, ElementWork> callees;
};

} // namespace mlir::ad

#endif // AD_TRANSFORMS_BATCHPLAN_H
