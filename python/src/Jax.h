// What `mlir_ad.jax` needs in C++: results as JAX's arrays, and calls from XLA's programs.

#ifndef AD_PYTHON_JAX_H
#define AD_PYTHON_JAX_H

#include "NumPy.h"

namespace mlir::ad::python {

void defineJaxSupport(py::module_ &module);

} // namespace mlir::ad::python

#endif // AD_PYTHON_JAX_H
