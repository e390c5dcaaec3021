// From memrefs, `affine` and `cf` to tensors and `scf`.

#ifndef AD_IMPORT_RAISE_H
#define AD_IMPORT_RAISE_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad {

/// The dialects that raising emits.
void registerRaiseDialects(DialectRegistry &registry);

/// Raises `only` that function, or all if it is null. `simplify` canonicalizes one function.
LogicalResult raise(ModuleOp module, func::FuncOp only, bool findsStructure,
                    function_ref<LogicalResult(func::FuncOp)> simplify);

// The steps of that.

/// The buffer that a memref is a view of, or else itself.
Value getViewedBuffer(Value memref);

/// Replaces nests of `affine.for` by `linalg.generic` ops on memrefs, where the dependences allow.
/// Each of those ops must read all its inputs before it writes, as it will once it is on tensors.
void raiseNests(func::FuncOp function);

/// Replaces the memrefs of a function that has one block, and neither `affine` loops nor calls that
/// take memrefs. A `memref.global` becomes loads and stores of an `ml_program.global`.
LogicalResult raiseBuffers(func::FuncOp function);

/// Scales an input of a sum beforehand, where the body multiplies it by a value from outside.
void separateFactors(func::FuncOp function);

} // namespace mlir::ad

#endif // AD_IMPORT_RAISE_H
