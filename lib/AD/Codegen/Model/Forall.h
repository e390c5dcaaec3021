// The cost and the schedule of an `ad_kernel.forall`.

#ifndef AD_CODEGEN_MODEL_FORALL_H
#define AD_CODEGEN_MODEL_FORALL_H

#include "IR/KernelOps.h"
#include "Model/Target.h"

namespace mlir::ad::codegen {

/// A few milliseconds.
constexpr int64_t cyclesPerPoll = 1 << 23;

/// The trip count of a loop, if its bounds are constants.
std::optional<int64_t> countSteps(Operation *loop);
/// Whether `op` is or holds a loop whose trip count is not known.
bool hasOpenLoop(Operation *op);
/// Estimates one run of `block` on one register of lanes.
double cyclesOf(Block &block);
/// Estimates the ops on floats of one iteration, and the bytes of operands that it moves.
int64_t countFlops(kernel::ForallOp forall);
int64_t countBytes(kernel::ForallOp forall);

/// Sets `lanes` and `cycles`.
void scheduleForall(kernel::ForallOp forall, const Target &target);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_MODEL_FORALL_H
