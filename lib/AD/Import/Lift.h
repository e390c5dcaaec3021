// Makes arguments of the weights that a function holds in globals or constants.

#ifndef AD_IMPORT_LIFT_H
#define AD_IMPORT_LIFT_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"

namespace mlir::ad {

/// The globals that a call of the function may load or store, in the order of the module.
SmallVector<ml_program::GlobalOp> findUsedGlobals(func::FuncOp function);

Value loadGlobal(ImplicitLocOpBuilder &builder, ml_program::GlobalOp global);

/// Appends an argument for each global, which takes the place of its loads. Stores stay, and pass
/// no derivative into the global. Nothing may call the function yet.
LogicalResult readGlobalsFromArguments(func::FuncOp function,
                                       ArrayRef<ml_program::GlobalOp> globals);

/// Appends an argument for each global that the function uses, and a result for each that it
/// stores to. Its callers then do the loads and the stores.
LogicalResult liftGlobals(func::FuncOp function);

/// Appends an argument for each constant tensor of floats, and adds `@<name>_constants`, which
/// returns their values. Tensors of one repeated number count only with `includesSplats`.
LogicalResult liftConstants(func::FuncOp function, bool includesSplats);

} // namespace mlir::ad

#endif // AD_IMPORT_LIFT_H
