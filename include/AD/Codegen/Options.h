#ifndef AD_CODEGEN_OPTIONS_H
#define AD_CODEGEN_OPTIONS_H

#include <string>

namespace mlir::ad {

struct CodegenOptions {
  /// An LLVM target triple and CPU name. Empty means the host's.
  std::string triple;
  std::string cpu;
  /// The threads to balance tiles for; 0 means the host's. The code runs on any number.
  int threads = 0;
  /// Without it every op runs as plain serial loops: the reference for the tuned paths.
  bool optimize = true;
  /// Counts the time of each kernel, for `Executable::profile`.
  bool profile = false;
  /// Fails a call at the first op that makes a NaN, or whose strong zero absorbs an infinity.
  bool checkNaN = false;
};

} // namespace mlir::ad

#endif // AD_CODEGEN_OPTIONS_H
