// Rewrites the ops whose results alias other tensors in a way that MLIR 22 bufferizes wrongly.

#ifndef AD_UPSTREAM_ALIASES_H
#define AD_UPSTREAM_ALIASES_H

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::ad {

/// A slice that drops some of its unit dimensions keeps them all, and a reshape follows.
void protectSlices(Operation *root);

/// Gives the results of a switch from a chain of `scf.if`, which takes its cases.
SmallVector<Value> createBranchChain(ImplicitLocOpBuilder &b, scf::IndexSwitchOp op);

/// A switch that gives tensors becomes such a chain. Bufferization would not know that its results
/// alias what it yields, and would overwrite tensors that are still needed.
void protectSwitches(Operation *root);

/// An `scf.while` whose first region may overwrite a tensor that it is given becomes a plain one.
/// Bufferization would let the second region hand it a tensor that is still needed.
void protectWhileLoops(Operation *root);

} // namespace mlir::ad

#endif // AD_UPSTREAM_ALIASES_H
