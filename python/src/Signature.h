// What decides which machine code serves a call.

#ifndef AD_PYTHON_SIGNATURE_H
#define AD_PYTHON_SIGNATURE_H

#include "NumPy.h"

#include "llvm/ADT/SmallVector.h"

namespace mlir::ad::python {

/// The structure of a call's containers, its arrays' types, and its static values.
struct Signature {
  llvm::SmallVector<int64_t, 64> words;
  /// Compared by type and with `==`.
  llvm::SmallVector<py::object, 8> objects;
  /// Compared likewise. They seldom differ, and hashing them would run Python code.
  llvm::SmallVector<py::object, 8> unhashed;

  /// Both can run Python code, and throw.
  size_t hash() const;
  bool operator==(const Signature &other) const;
};

/// The classes and functions of the package that flattening needs.
struct FlattenHooks {
  py::handle arrayClass, weakArrayClass;
  /// Returns `(leaves, structure)` of any container, or None if a leaf is no NumPy array or scalar.
  py::handle flatten;
  /// Null, or a dict for the arrays of another library. For each class it has a pair of functions:
  /// one gives what else tells its types apart, and one, unless None, the object with its elements.
  py::handle foreignArrays;
};

/// Takes arguments apart, with their leaves in the order of `mlir_ad.tree.leaves`.
class Flattener {
public:
  /// With `withSizes` false, only the ranks of arrays enter the signature.
  Flattener(const FlattenHooks &hooks, bool withSizes) : hooks(hooks), withSizes(withSizes) {}

  /// Fails if the argument holds something that only Python can deal with.
  bool addTree(PyObject *tree, int depth = 0);
  void addStatic(PyObject *value);

  Signature signature;
  llvm::SmallVector<py::object, 16> leaves;

private:
  bool addLeaf(PyObject *leaf);
  bool addForeignArray(PyObject *leaf);
  bool addDict(PyObject *dict, int depth);
  bool addOtherContainer(PyObject *container);

  const FlattenHooks &hooks;
  bool withSizes;
};

} // namespace mlir::ad::python

#endif // AD_PYTHON_SIGNATURE_H
