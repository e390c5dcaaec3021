// From the back end's output to machine code.

#ifndef AD_COMPILE_OBJECTS_H
#define AD_COMPILE_OBJECTS_H

#include "Steps.h"

#include "llvm/IR/Module.h"

namespace mlir::ad {

using codegen::Target;
using Objects = std::vector<std::string>;

/// A module of LLVM IR, in a context of its own.
struct LLVMCode {
  /// Takes a module in the LLVM dialect.
  static FailureOr<LLVMCode> translate(ModuleOp module);
  /// Optimizes the module, and returns the text of it or the bytes of its output.
  std::string finish(const Target &target, std::optional<llvm::CodeGenFileType> output);

  std::unique_ptr<llvm::LLVMContext> context;
  std::unique_ptr<llvm::Module> module;
};

/// Takes the output of `--ad-lower-leftovers`, and compiles parts of it on up to `target.threads`
/// threads.
FailureOr<Objects> compileInParts(ModuleOp module, const Target &target, bool checksNaN);

} // namespace mlir::ad

#endif // AD_COMPILE_OBJECTS_H
