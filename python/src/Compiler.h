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

/// A verified module that can be linked: its functions have a suffix, and are private.
struct Library {
  std::string bytecode;
  /// Under their old names.
  std::vector<FunctionDescription> functions;
};

struct KinkDescription {
  std::string kind, location;
  std::vector<int64_t> shape;
};

/// A function, and everything that decides its machine code.
struct Source {
  std::string text;
  /// Bytecode from `loadLibrary`, whose functions the text may name.
  std::vector<std::string> libraries;
  std::string entry;
  DifferentiateOptions differentiation;
  CodegenOptions codegen;
  /// Gets each warning of the passes, and may throw.
  std::function<void(const std::string &)> warn = {};

  Compiled compile() const;
  /// After `convertToDependence`.
  Compiled compileDependence(const std::vector<int64_t> &linear,
                             const std::vector<int64_t> &unknown) const;
  /// The module after `ad::exposeKinks`.
  std::pair<Library, std::vector<KinkDescription>> exposeKinks(const std::vector<int64_t> &wrt,
                                                               const std::string &suffix) const;
  /// Whether the entry function may meet a pole, and whether it may meet a kink of `abs`.
  std::pair<bool, bool> findSingularities(const std::vector<int64_t> &varied) const;
  /// Compiles the entry function ahead of time.
  void save(const std::string &path, const std::string &triple) const;
  /// The module before differentiation, with its libraries.
  std::string writeBytecode() const;
  /// The IR with locations, before or after differentiation.
  std::string printIR(bool differentiated) const;
  std::string printStage(Stage stage) const;
  /// The shapes of the results, with -1 where the arguments' types do not settle a size.
  std::vector<std::vector<int64_t>> inferResultShapes() const;
};

/// Takes text or bytecode.
Library loadLibrary(const std::string &contents, const std::string &fileName,
                    const std::string &suffix);

/// The `main` of `ad-opt`, for the dialects that this project uses.
int runOpt(std::vector<std::string> arguments);

} // namespace mlir::ad::python

#endif // AD_PYTHON_COMPILER_H
