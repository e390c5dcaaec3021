#include "Signature.h"

#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/STLExtras.h"

using namespace mlir::ad::python;

namespace {

/// Negative, so that no tag reads as a size.
enum Tag : int64_t {
  Strong = -16,
  Weak,
  Float,
  Int,
  Bool,
  Complex,
  None,
  Tuple,
  List,
  Dict,
  Other,
  Foreign,
  Static
};

/// Deeper trees, and lists that hold themselves, are left to Python and its recursion limit.
constexpr int maxDepth = 64;

bool isExactly(PyObject *object, py::handle type) {
  return reinterpret_cast<PyObject *>(Py_TYPE(object)) == type.ptr();
}

} // namespace

size_t Signature::hash() const {
  size_t hash = llvm::hash_combine_range(words);
  for (const py::object &object : objects)
    hash = hash * 31 + py::hash(object);
  return hash;
}

bool Signature::operator==(const Signature &other) const {
  auto same = [](const py::object &a, const py::object &b) {
    return a.is(b) || (Py_TYPE(a.ptr()) == Py_TYPE(b.ptr()) && a.equal(b));
  };
  return words == other.words && llvm::equal(objects, other.objects, same) &&
         llvm::equal(unhashed, other.unhashed, same);
}

void Flattener::addStatic(PyObject *value) {
  signature.words.push_back(Static);
  signature.objects.push_back(py::reinterpret_borrow<py::object>(value));
}

bool Flattener::addTree(PyObject *tree, int depth) {
  if (depth > maxDepth)
    return false;
  if (PyList_CheckExact(tree) || PyTuple_CheckExact(tree)) {
    Py_ssize_t size = PySequence_Fast_GET_SIZE(tree);
    signature.words.append({PyList_CheckExact(tree) ? List : Tuple, size});
    // A user's flatten function could change the list on the way.
    for (Py_ssize_t i = 0; i < size; ++i)
      if (PySequence_Fast_GET_SIZE(tree) != size ||
          !addTree(py::reinterpret_borrow<py::object>(PySequence_Fast_GET_ITEM(tree, i)).ptr(),
                   depth + 1))
        return false;
    return true;
  }
  if (PyDict_CheckExact(tree))
    return addDict(tree, depth);
  if (tree == Py_None) {
    signature.words.push_back(None);
    return true;
  }
  return addLeaf(tree) || addOtherContainer(tree);
}

bool Flattener::addLeaf(PyObject *leaf) {
  auto &words = signature.words;
  bool isWeak = isExactly(leaf, hooks.weakArrayClass);
  if (isWeak || PyArray_CheckExact(leaf) || isExactly(leaf, hooks.arrayClass)) {
    PyArrayObject *array = asArray(leaf);
    words.append({isWeak ? Weak : Strong, PyArray_TYPE(array), PyArray_NDIM(array)});
    if (withSizes)
      words.append(PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array));
  } else if (PyFloat_CheckExact(leaf)) {
    words.push_back(Float);
  } else if (PyLong_CheckExact(leaf)) {
    words.push_back(Int);
  } else if (PyBool_Check(leaf)) {
    words.push_back(Bool);
  } else if (PyComplex_CheckExact(leaf)) {
    words.push_back(Complex);
  } else if (PyArray_IsScalar(leaf, Generic)) {
    py::object dtype = checked(reinterpret_cast<PyObject *>(PyArray_DescrFromScalar(leaf)));
    words.append({Strong, asDescr(dtype)->type_num, 0});
  } else {
    return hooks.foreignArrays && addForeignArray(leaf);
  }
  leaves.push_back(py::reinterpret_borrow<py::object>(leaf));
  return true;
}

bool Flattener::addForeignArray(PyObject *leaf) {
  PyObject *readers =
      PyDict_GetItem(hooks.foreignArrays.ptr(), reinterpret_cast<PyObject *>(Py_TYPE(leaf)));
  if (!readers)
    return false;
  signature.words.push_back(Foreign);
  signature.unhashed.push_back(checked(PyObject_CallOneArg(PyTuple_GET_ITEM(readers, 0), leaf)));
  py::object holder = py::reinterpret_borrow<py::object>(leaf);
  if (PyObject *read = PyTuple_GET_ITEM(readers, 1); read != Py_None)
    holder = checked(PyObject_CallOneArg(read, leaf));
  return addLeaf(
      checked(PyArray_FromAny(holder.ptr(), nullptr, 0, 0, NPY_ARRAY_ENSUREARRAY, nullptr)).ptr());
}

bool Flattener::addDict(PyObject *dict, int depth) {
  using Item = std::pair<py::object, py::object>;
  llvm::SmallVector<Item, 16> items;
  PyObject *key, *value;
  for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value);) {
    if (!PyUnicode_CheckExact(key))
      return addOtherContainer(dict);
    items.emplace_back(py::reinterpret_borrow<py::object>(key),
                       py::reinterpret_borrow<py::object>(value));
  }
  llvm::sort(items, [](const Item &a, const Item &b) {
    return PyUnicode_Compare(a.first.ptr(), b.first.ptr()) < 0;
  });
  signature.words.append({Dict, static_cast<int64_t>(items.size())});
  return llvm::all_of(items, [&](Item &item) {
    signature.objects.push_back(std::move(item.first));
    return addTree(item.second.ptr(), depth + 1);
  });
}

bool Flattener::addOtherContainer(PyObject *container) {
  py::object flat = checked(PyObject_CallOneArg(hooks.flatten.ptr(), container));
  if (flat.is_none())
    return false;
  signature.words.push_back(Other);
  signature.objects.push_back(flat[py::int_(1)]);
  for (py::handle leaf : flat[py::int_(0)])
    if (!addLeaf(leaf.ptr()))
      return false;
  return true;
}
