// The path from a call of a `jit` function to its machine code.

#ifndef AD_PYTHON_DISPATCHER_H
#define AD_PYTHON_DISPATCHER_H

#include <pybind11/pybind11.h>

namespace mlir::ad::python {

/// Adds the class `Dispatcher`, and the functions that configure it.
void defineDispatcher(pybind11::module_ &module);

} // namespace mlir::ad::python

#endif // AD_PYTHON_DISPATCHER_H
