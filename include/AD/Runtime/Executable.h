// Compiles a function to machine code, and calls it.

#ifndef AD_RUNTIME_EXECUTABLE_H
#define AD_RUNTIME_EXECUTABLE_H

#include "AD/Codegen/Options.h"
#include "AD/Runtime/Calls.h"

#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/STLFunctionalExtras.h"

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace mlir::ad {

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

} // namespace mlir::ad

#endif // AD_RUNTIME_EXECUTABLE_H
