// Checks that a function is linear in some of its values.

#ifndef AD_ANALYSIS_LINEARITY_H
#define AD_ANALYSIS_LINEARITY_H

#include "AD/Analysis/Flow.h"

namespace mlir::ad {

/// Whether the value is known to be zero, looking into the calls that `flow` passes through.
bool isZeroAcrossCalls(const FlowAnalysis &flows, Value value, Flow flow);

class Linearity {
public:
  Linearity(FlowAnalysis &flows, func::FuncOp function, ValueRange sources);

  bool isLinear(Value value) const { return linear.contains(value); }
  bool hasLinearResult(Operation *op) const;
  /// Whether the op, or one nested in it, reads or makes a linear value.
  bool touches(Operation *op) const { return touching.contains(op); }
  /// Whether the op touches linear values, and also has other results.
  bool isMixed(Operation *op) const;
  Positions getLinear(ValueRange values) const { return getReached(values, linear); }

  /// Reports the first op under `root` that is not linear. Calls are left to `verifyCall`.
  LogicalResult verify(Operation *root, function_ref<LogicalResult(Operation *)> verifyCall) const;
  /// Reports, at `op`, the first of `terms` that is neither linear nor zero.
  LogicalResult verifyTerms(Operation *op, ValueRange terms) const;

private:
  FlowAnalysis &flows;
  Reached linear;
  DenseSet<Operation *> touching;
};

} // namespace mlir::ad

#endif // AD_ANALYSIS_LINEARITY_H
