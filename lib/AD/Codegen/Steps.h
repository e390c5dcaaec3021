// The back end's steps, in order. Each reports its own errors.

#ifndef AD_CODEGEN_STEPS_H
#define AD_CODEGEN_STEPS_H

#include "Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad::codegen {

/// Inlines, folds, and reduces the tensor ops to the few kinds that fusion knows.
LogicalResult simplify(ModuleOp module);
/// Adds run-time checks, and with `fuses` replaces tensor ops by `ad_kernel.launch` ops.
void formKernels(ModuleOp module, const Target &target, bool fuses);
LogicalResult bufferize(ModuleOp module);
/// Makes loops of the kernels, plans memory, and gives public functions the type `AdFunction`.
LogicalResult emitCode(ModuleOp module, const Target &target, bool profiles);
/// Part of `emitCode`: makes plain loops and scalars of the ops that no kernel took.
LogicalResult lowerLeftovers(ModuleOp module);
/// Works on each function alone, so parts of a module can be lowered at the same time.
LogicalResult lowerToLLVM(ModuleOp module, const Target &target, bool checksNaN);

/// The output of `formKernels` as a Graphviz graph.
std::string drawKernels(ModuleOp module);
/// True for a kernel, or another function that `emitCode` added.
inline bool isGenerated(Operation *function) {
  return SymbolTable::getSymbolName(function).getValue().starts_with("ad.");
}

/// For a caller that runs the steps outside a pass.
void loadCodegenDialects(MLIRContext &context);

enum class Step { Simplify, FormKernels, Bufferize, EmitCode, LowerToLLVM };
/// Runs the steps up to and including `last`.
LogicalResult runSteps(ModuleOp module, const Target &target, const CodegenOptions &options,
                       Step last);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_STEPS_H
