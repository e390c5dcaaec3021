// NumPy's C API, shared by the files of the extension. Module.cpp fills its table.

#ifndef AD_PYTHON_NUMPY_H
#define AD_PYTHON_NUMPY_H

#include <pybind11/pybind11.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL adNumPyAPI
#ifndef AD_DEFINE_NUMPY_API
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

namespace mlir::ad::python {

namespace py = pybind11;

inline PyArrayObject *asArray(py::handle object) {
  return reinterpret_cast<PyArrayObject *>(object.ptr());
}

inline PyArray_Descr *asDescr(py::handle object) {
  return reinterpret_cast<PyArray_Descr *>(object.ptr());
}

/// Owns the new reference that a C API function returned, or throws the error that it set.
inline py::object checked(PyObject *object) {
  if (!object)
    throw py::error_already_set();
  return py::reinterpret_steal<py::object>(object);
}

} // namespace mlir::ad::python

#endif // AD_PYTHON_NUMPY_H
