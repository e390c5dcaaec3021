// The JIT's side of `AdContext`.

#ifndef AD_RUNTIME_CONTEXT_H
#define AD_RUNTIME_CONTEXT_H

#include "AD/Runtime/Executable.h"

#include "llvm/ADT/MapVector.h"

#include <mutex>

namespace mlir::ad {

struct Profile {
  std::mutex mutex;
  /// By the addresses of the name and the location.
  llvm::MapVector<std::pair<const char *, const char *>, KernelProfile> kernels;
};

/// Calls `function` with a context that this thread keeps, so that its memory is reused.
std::optional<CallError> callInContext(AdFunction function, const AdArray *arguments,
                                       AdArray *results, CallHost &host, Profile &profile);
/// Gives back the memory of this thread's idle contexts.
void dropIdleContexts();

} // namespace mlir::ad

#endif // AD_RUNTIME_CONTEXT_H
