// The callers and callees of a function whose signature is about to change.

#ifndef AD_IMPORT_CALLS_H
#define AD_IMPORT_CALLS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::ad {

/// Inlines into `function` each call that `isWanted`, given the op and the function that it names.
/// Where that cannot be done the error says that the callee `does` something.
LogicalResult inlineCalls(func::FuncOp function, StringRef does,
                          function_ref<bool(Operation *, func::FuncOp)> isWanted);

/// The same for the calls that reach, at any depth, an op that `isSought`.
LogicalResult inlineCallsThatReach(func::FuncOp function, StringRef does,
                                   function_ref<bool(Operation *)> isSought);

/// Fails, after an error, if anything but a plain call names the function.
FailureOr<SmallVector<func::CallOp>> findCallers(func::FuncOp function);

} // namespace mlir::ad

#endif // AD_IMPORT_CALLS_H
