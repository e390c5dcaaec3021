#ifndef AD_CODEGEN_LOWER_TOLLVM_H
#define AD_CODEGEN_LOWER_TOLLVM_H

#include "Model/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad::codegen {

/// Works on each function alone, so parts of a module can be lowered apart.
LogicalResult lowerToLLVM(ModuleOp module, const Target &target, bool checksNaN);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_LOWER_TOLLVM_H
