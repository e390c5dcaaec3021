// Chooses how each factorization, solve, Fourier transform and sort runs.

#ifndef AD_CODEGEN_SIMPLIFY_ALGORITHMS_H
#define AD_CODEGEN_SIMPLIFY_ALGORITHMS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad::codegen {

/// Small matrices become parallel loops. Everything else calls a native routine. Returns whether
/// there was any.
bool expandAlgorithms(ModuleOp module);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_SIMPLIFY_ALGORITHMS_H
