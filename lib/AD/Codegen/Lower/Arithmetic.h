// Rewrites arithmetic that LLVM lacks, or would get wrong, in terms of what it has.

#ifndef AD_CODEGEN_LOWER_ARITHMETIC_H
#define AD_CODEGEN_LOWER_ARITHMETIC_H

#include "Emit/Code.h"

namespace mlir::ad::codegen {

/// Does the work on f16 and bf16 in f32.
void widenHalves(func::FuncOp function);
/// Fails the call at an op that makes a NaN, or whose strong zero absorbs an infinity.
void insertNaNChecks(func::FuncOp function);
/// Puts costly work that only one side of a `select` needs behind a test of whether any lane does.
void skipUnusedSides(func::FuncOp function);
/// Expands `ad.scale`, integer division and the `math` ops.
void expandArithmetic(func::FuncOp function, Library &library);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_LOWER_ARITHMETIC_H
