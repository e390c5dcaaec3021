// What a call of compiled code needs while it runs. Nothing here uses MLIR or LLVM.

#ifndef AD_RUNTIME_CALLS_H
#define AD_RUNTIME_CALLS_H

#include "AD/Runtime/ABI.h"

#include <string>

namespace mlir::ad {

/// Why a call ended early.
struct CallError {
  enum class Kind { Assertion = 1, Shape, Index, DivisionByZero, Memory, NaN, Host, Cancelled };
  Kind kind;
  /// Starts with the source location, where there is one.
  std::string message;
};

/// What compiled code asks of its caller. Every method runs on the calling thread.
class CallHost {
public:
  virtual ~CallHost() = default;
  /// Memory for a result whose shape is dynamic, or null if there is none.
  virtual void *allocateResult(int64_t result, int64_t bytes) = 0;
  /// Runs a declaration that has the attribute `ad.host = <id> : i64`, and tells whether it
  /// succeeded. Its results have static shapes, and their memory is given.
  virtual bool callHost(int64_t id, const AdArray *arguments, const AdArray *results) {
    return false;
  }
  /// Asked now and then during a long loop.
  virtual bool isCancelled() { return false; }
};

struct KernelProfile {
  std::string name, location;
  int64_t calls;
  double seconds, flops, bytes;
  /// The most tasks that a call of the kernel could have been divided into.
  int64_t tasks = 1;
  /// The mean time of the tasks that ran, over that of the longest.
  double balance = 1;
};

/// The threads that a call may use. The default respects affinity and cgroup limits.
int getThreadCount();
void setThreadCount(int count);

/// 64-byte aligned memory for results. Large blocks are pooled, since fresh pages can cost more
/// than the kernel that fills them. The result is null when memory has run out.
void *allocatePooled(int64_t bytes);
void releasePooled(void *data, int64_t bytes);
/// Gives the pool's idle memory, and this thread's workspace, back to the system.
void freeIdleMemory();

} // namespace mlir::ad

#endif // AD_RUNTIME_CALLS_H
