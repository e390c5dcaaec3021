// Runs the back end's passes for a caller that has no pass manager.

#ifndef AD_CODEGEN_STEPS_H
#define AD_CODEGEN_STEPS_H

#include "Model/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad::codegen {

/// One for each pass in Passes.td, in the order in which they run.
enum class Step {
  Simplify,
  PrepareLoops,
  FormKernels,
  ScheduleKernels,
  Bufferize,
  EmitKernels,
  LowerLeftovers,
  ConvertToLLVM
};

/// Runs the steps up to and including `last`.
LogicalResult runSteps(ModuleOp module, const CodegenOptions &options, Step last);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_STEPS_H
