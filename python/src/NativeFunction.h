// Calls machine code on NumPy arrays.

#ifndef AD_PYTHON_NATIVEFUNCTION_H
#define AD_PYTHON_NATIVEFUNCTION_H

#include "NumPy.h"

#include "AD/Runtime/Executable.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

namespace mlir::ad::python {

/// The type of an array at the boundary.
struct ArrayType {
  /// From `(dtype, shape, class)`, where a dynamic size is -1.
  explicit ArrayType(py::handle description);

  py::object dtype, arrayClass;
  llvm::SmallVector<int64_t, 4> shape;
  /// Negative if a size is dynamic.
  int64_t bytes;
};

/// A Python function that compiled code calls, with a list of arguments and a list of results.
struct Callback {
  /// From `(function, argument types, result types)`.
  explicit Callback(py::handle description);

  py::object function;
  std::vector<ArrayType> argumentTypes, resultTypes;
};

using Results = llvm::SmallVector<py::object, 16>;

class NativeFunction {
public:
  NativeFunction(std::shared_ptr<Executable> executable, py::sequence argumentTypes,
                 py::sequence resultTypes, py::sequence callbacks);

  /// The arguments are arrays in any layout, or scalars. Their dtypes and shapes are checked.
  /// The results are new arrays, or else `destinations`. With `aligns`, small ones too start at a
  /// cache line, which lets XLA take them without a copy.
  Results call(llvm::ArrayRef<PyObject *> arguments,
               llvm::ArrayRef<py::object> destinations = {}, bool aligns = false) const;

  /// Runs on memory that has the right types, all of them static. It is entered without the GIL,
  /// and returns the message of a failure.
  std::optional<std::string> callOnBuffers(AdArray *arguments, AdArray *results) const;

private:
  std::shared_ptr<Executable> executable;
  std::vector<ArrayType> argumentTypes, resultTypes;
  std::vector<Callback> callbacks;
  size_t dynamicResultRanks = 0;
};

} // namespace mlir::ad::python

#endif // AD_PYTHON_NATIVEFUNCTION_H
