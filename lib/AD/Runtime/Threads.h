#ifndef AD_RUNTIME_THREADS_H
#define AD_RUNTIME_THREADS_H

#include "AD/Runtime/ABI.h"

namespace mlir::ad {

/// Runs `task` for each index below `tasks`, on an OpenMP team of `threads`.
void runInParallel(int threads, AdTask task, AdContext *context, void *closure, int64_t tasks);

} // namespace mlir::ad

#endif // AD_RUNTIME_THREADS_H
