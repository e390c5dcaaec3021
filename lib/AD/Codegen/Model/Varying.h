// Which values of a parallel loop differ between iterations that run side by side.

#ifndef AD_CODEGEN_MODEL_VARYING_H
#define AD_CODEGEN_MODEL_VARYING_H

#include "mlir/IR/Operation.h"
#include "llvm/ADT/DenseSet.h"

namespace mlir::ad::codegen {

/// A value that does not vary is the same in all the lanes that compute it. So the counter of a
/// loop that lanes leave one by one does not vary inside the loop, but its results do.
class Varying {
public:
  /// `counters` are the arguments of `body` that tell the iterations apart.
  Varying(Block &body, ValueRange counters);

  bool operator()(Value value) const { return values.contains(value); }
  bool any(ValueRange range) const {
    return llvm::any_of(range, [&](Value value) { return values.contains(value); });
  }
  /// Whether lanes may take different paths through an `scf` op.
  bool diverges(Operation *op) const;

private:
  void visit(Operation *op);
  void pass(ValueRange from, ValueRange to);

  DenseSet<Value> values;
};

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_MODEL_VARYING_H
