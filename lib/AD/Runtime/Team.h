// Worker threads that wait for the tasks of one calling thread.

#ifndef AD_RUNTIME_TEAM_H
#define AD_RUNTIME_TEAM_H

#include "AD/Runtime/ABI.h"

namespace mlir::ad {

/// Runs `task` for each index below `tasks`. The calling thread runs the first, and then any that
/// no worker has begun, so it never waits for a worker that is asleep or has lost its core.
void runInParallel(AdTask task, AdContext *context, void *closure, int64_t tasks);

} // namespace mlir::ad

#endif // AD_RUNTIME_TEAM_H
