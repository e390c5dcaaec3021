#include "Fusion/Speculation.h"

#include "AD/Upstream/Speculation.h"
#include "IR/KernelOps.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::ad::codegen {

bool isSafeEarlier(Operation *op) {
  auto isBelow = [](Value index, int64_t limit) {
    return limit > 0 && uint64_t(getConstantIntValue(index).value_or(-1)) < uint64_t(limit);
  };
  if (auto extract = dyn_cast<tensor::ExtractOp>(op))
    return llvm::equal(extract.getIndices(), extract.getTensor().getType().getShape(), isBelow);
  if (auto load = dyn_cast<kernel::LoadOp>(op)) {
    auto type = cast<ShapedType>(load.getArray().getType());
    return type.hasStaticShape() &&
           isBelow(load.getOffset(), type.getNumElements() - load.getType().getNumElements() + 1);
  }
  return op->getNumRegions() == 0 && isSafeToSpeculate(op) &&
         llvm::none_of(op->getResultTypes(), llvm::IsaPred<TensorType, BaseMemRefType>);
}

} // namespace mlir::ad::codegen
