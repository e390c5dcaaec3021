#ifndef AD_RUNTIME_THREADS_H
#define AD_RUNTIME_THREADS_H

#include "llvm/ADT/STLFunctionalExtras.h"

#include <cstdint>

namespace mlir::ad {

/// Runs `task` for each index below `tasks`, on an OpenMP team of `threads`.
void runInParallel(int threads, int64_t tasks, llvm::function_ref<void(int64_t)> task);

} // namespace mlir::ad

#endif // AD_RUNTIME_THREADS_H
