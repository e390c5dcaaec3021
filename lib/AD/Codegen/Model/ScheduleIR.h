// Writes schedules into `ad_kernel` ops, and reads them back.

#ifndef AD_CODEGEN_MODEL_SCHEDULEIR_H
#define AD_CODEGEN_MODEL_SCHEDULEIR_H

#include "Model/Launch.h"

namespace mlir::ad::codegen {

/// Chooses the layout of the kernel's own buffers, and the schedule of each of its nests.
void scheduleKernel(kernel::LaunchOp op, const Target &target);

/// The schedule of `op`, which holds `nest`. Reports one that does not fit the nest.
FailureOr<StageSchedule> readSchedule(kernel::NestOp op, const Nest &nest, const LoopSpace &space,
                                      const Target &target);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_MODEL_SCHEDULEIR_H
