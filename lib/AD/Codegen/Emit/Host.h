#ifndef AD_CODEGEN_EMIT_HOST_H
#define AD_CODEGEN_EMIT_HOST_H

#include "Model/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad::codegen {

/// Makes loops of the kernels, plans memory, and gives public functions the type `AdFunction`.
LogicalResult emitCode(ModuleOp module, const Target &target, bool profiles);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_EMIT_HOST_H
