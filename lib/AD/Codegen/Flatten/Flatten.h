// Turns an `scf.forall` on tensors into an `ad_kernel.forall`, whose body is scalar code.

#ifndef AD_CODEGEN_FLATTEN_FLATTEN_H
#define AD_CODEGEN_FLATTEN_FLATTEN_H

#include "IR/KernelOps.h"
#include "Model/Size.h"
#include "Model/Target.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::ad::codegen {

/// True if `flatten` knows every op of the body, and lanes across the iterations are likely to beat
/// vectors within each op.
bool fitsLanes(scf::ForallOp loop);

/// In the loops that fit, lets all lanes of a loop that counts down reach 0 together.
void alignSweeps(Operation *root);

/// Emits the kernel before `loop`, which must have its checks of sizes and indices already.
/// `shapeOf` is asked about tensors from outside the loop.
kernel::ForallOp flatten(scf::ForallOp loop, function_ref<Shape(Value)> shapeOf,
                         const Target &target);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_FLATTEN_FLATTEN_H
