#ifndef AD_CODEGEN_GRAPHVIZ_H
#define AD_CODEGEN_GRAPHVIZ_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad::codegen {

/// The output of `--ad-form-kernels` as a Graphviz graph.
std::string drawKernels(ModuleOp module);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_GRAPHVIZ_H
