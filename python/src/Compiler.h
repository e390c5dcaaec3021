// Takes MLIR from Python through differentiation and the back end. Nothing here needs the GIL.

#ifndef AD_PYTHON_COMPILER_H
#define AD_PYTHON_COMPILER_H

#include "AD/Runtime/Executable.h"
#include "AD/Transforms/Passes.h"

#include <stdexcept>

namespace mlir::ad::python {

/// Holds the diagnostics, one to a line.
struct CompileError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The spelling of an element type, and a shape with -1 for a dynamic size. A type that is no
/// ranked tensor has its whole spelling, and no shape.
using TypeDescription = std::pair<std::string, std::optional<std::vector<int64_t>>>;

struct FunctionDescription {
  std::string name;
  std::vector<TypeDescription> arguments, results;
};

struct Compiled {
  std::shared_ptr<Executable> executable;
  /// With each tape replaced by its residuals.
  FunctionDescription function;
};

/// A function, and everything that decides its machine code.
struct Source {
  std::string text;
  /// Bytecode from `loadLibrary`, whose functions the text may name.
  std::vector<std::string> libraries;
  std::string entry;
  DifferentiateOptions differentiation;
  CodegenOptions codegen;

  Compiled compile() const;
  /// The module before differentiation, with its libraries.
  std::string writeBytecode() const;
  /// The IR with locations, before or after differentiation.
  std::string printIR(bool differentiated) const;
  std::string printStage(Stage stage) const;
  /// The shapes of the results, with -1 where the arguments' types do not settle a size.
  std::vector<std::vector<int64_t>> inferResultShapes() const;
};

/// Verifies a module, given as text or bytecode, and adds `suffix` to the name of each function
/// with a body, so that modules can be linked. Returns its bytecode, and those functions under
/// their old names.
std::pair<std::string, std::vector<FunctionDescription>>
loadLibrary(const std::string &contents, const std::string &fileName, const std::string &suffix);

} // namespace mlir::ad::python

#endif // AD_PYTHON_COMPILER_H
