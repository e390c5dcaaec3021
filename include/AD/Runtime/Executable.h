// Compiles a function to machine code, and calls it.

#ifndef AD_RUNTIME_EXECUTABLE_H
#define AD_RUNTIME_EXECUTABLE_H

#include "AD/Codegen/Options.h"
#include "AD/Runtime/ABI.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/STLFunctionalExtras.h"

#include <memory>
#include <optional>
#include <string>
#include <vector>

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
};

/// Machine code for one function. Many threads may call it at once.
class Executable {
public:
  /// Compiles `function` of `module`, or loads it from the object cache. The module holds no
  /// request, and is consumed. On failure the result is null, and diagnostics have been emitted.
  static std::unique_ptr<Executable> compile(OwningOpRef<ModuleOp> module, StringRef function,
                                             const CodegenOptions &options = {});
  ~Executable();

  /// The arguments have the function's element types, ranks and static sizes, and are never
  /// written. The caller gives the `data` of each result whose shape is static, overlapping
  /// nothing else. For the others it gives room for the `shape`, and the call fills both fields.
  std::optional<CallError> call(const AdArray *arguments, AdArray *results, CallHost &host) const;

  /// Totals over all calls so far. Empty unless compiled with `profile`.
  std::vector<KernelProfile> profile() const;

private:
  struct Loaded;
  explicit Executable(std::unique_ptr<Loaded> loaded);
  std::unique_ptr<Loaded> loaded;
};

enum class Stage { Simplified, Kernels, Graphviz, Vectorized, LLVMDialect, LLVMIR, Assembly };

/// What `Executable::compile` makes of `function` at one stage, as text with locations.
FailureOr<std::string> printStage(OwningOpRef<ModuleOp> module, StringRef function, Stage stage,
                                  const CodegenOptions &options = {});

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

#endif // AD_RUNTIME_EXECUTABLE_H
