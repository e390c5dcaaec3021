// Runs One-Shot Bufferize of MLIR 22 so that it gives right code.

#ifndef AD_UPSTREAM_ONESHOT_H
#define AD_UPSTREAM_ONESHOT_H

#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad {

/// Bufferizes a module as upstream does, and steps around its faults.
LogicalResult bufferizeSoundly(ModuleOp module,
                               const bufferization::OneShotBufferizationOptions &options);

/// False for a memref with strides of its own.
bool isDense(Value value);
/// Copies between memrefs. Upstream's strided copy would need a library at run time.
LogicalResult copyBuffer(OpBuilder &builder, Location loc, Value from, Value to);
Value createDenseCopy(OpBuilder &builder, Location loc, Value strided);

} // namespace mlir::ad

#endif // AD_UPSTREAM_ONESHOT_H
