// One-shot bufferization takes time cubic in the number of versions that one tensor goes through.
// An unrolled loop that reads `x[i]` has a gradient with hundreds of them.

#ifndef AD_CODEGEN_UPDATECHAINS_H
#define AD_CODEGEN_UPDATECHAINS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad::codegen {

/// Hides from bufferization the middle of each long chain of updates that is plainly in place. Its
/// ops work on a stand-in for the buffer that the first update gets, and the last one reads.
class UpdateChains {
public:
  explicit UpdateChains(ModuleOp module);
  /// After bufferization.
  void connect();

private:
  void hide(ArrayRef<Value> versions);

  /// Each stand-in, and an op that will have the buffer as its first operand.
  SmallVector<std::pair<Operation *, Operation *>> hidden;
};

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_UPDATECHAINS_H
