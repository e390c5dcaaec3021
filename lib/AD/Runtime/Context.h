// The JIT's side of `AdContext`.

#ifndef AD_RUNTIME_CONTEXT_H
#define AD_RUNTIME_CONTEXT_H

#include "AD/Runtime/Calls.h"

#include <map>
#include <mutex>
#include <optional>
#include <vector>

namespace mlir::ad {

struct Profile {
  std::mutex mutex;
  /// In the order in which they first ran.
  std::vector<KernelProfile> kernels;
  /// Where each is in `kernels`, by the addresses of its name and its location.
  std::map<std::pair<const char *, const char *>, size_t> positions;
};

/// Calls `function` with a context that this thread keeps, so that its memory is reused.
std::optional<CallError> callInContext(AdFunction function, const AdArray *arguments,
                                       AdArray *results, CallHost &host, Profile &profile);
/// Gives back the memory of this thread's idle contexts.
void dropIdleContexts();

} // namespace mlir::ad

#endif // AD_RUNTIME_CONTEXT_H
