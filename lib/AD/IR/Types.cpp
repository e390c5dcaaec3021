#include "AD/IR/Types.h"
#include "AD/IR/ADOps.h"

using namespace mlir;
using namespace mlir::ad;

#include "AD/IR/Types.cpp.inc"

bool ad::isSparse(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getEncoding() &&
         tensor.getEncoding().getDialect().getNamespace() == "sparse_tensor";
}

bool ad::isDifferentiable(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type); tensor && !isSparse(tensor))
    type = tensor.getElementType();
  else if (auto vector = dyn_cast<VectorType>(type); vector && !vector.isScalable())
    type = vector.getElementType();
  else if (isa<DifferentiableType>(type))
    return true;
  if (auto complex = dyn_cast<ComplexType>(type))
    type = complex.getElementType();
  return isa<FloatType>(type);
}
