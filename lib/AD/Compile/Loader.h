#ifndef AD_COMPILE_LOADER_H
#define AD_COMPILE_LOADER_H

#include "Objects.h"

namespace llvm::orc {
class JITDylib;
} // namespace llvm::orc

namespace mlir::ad {

/// Objects that are linked into this process, for as long as this lives.
class LoadedCode {
public:
  LoadedCode();
  LoadedCode(const LoadedCode &) = delete;
  ~LoadedCode();

  /// Returns the address of `symbol`.
  llvm::Expected<void *> link(const Objects &objects, StringRef symbol);
  /// Whether the process has a C function that objects can call by this name.
  bool canCall(StringRef symbol);

private:
  llvm::orc::JITDylib *library;
};

} // namespace mlir::ad

#endif // AD_COMPILE_LOADER_H
