#include "AD/Transforms/Encodings.h"

#include "AD/Builders/Values.h"
#include "AD/IR/ADOps.h"
#include "AD/IR/Types.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ad;

/// Null unless the value is a tensor with an encoding that a cast may drop.
static RankedTensorType getPlainType(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && type.getEncoding() && !isSparse(type) ? type.dropEncoding() : nullptr;
}

static bool needsPlainTypes(Operation *op) {
  return isAlgorithm(op) || isa<ScatterAddOp, ScatterOp>(op) ||
         (llvm::is_contained({"arith", "linalg", "math", "tensor", "vector"},
                             op->getName().getDialectNamespace()) &&
          !isa<tensor::CastOp>(op));
}

bool ad::castAwayEncodings(func::FuncOp function, const Reached &active) {
  SmallVector<Operation *> ops;
  function.walk([&](Operation *op) {
    if (needsPlainTypes(op) && !getReached(op->getResults(), active).empty() &&
        (llvm::any_of(op->getOperands(), getPlainType) ||
         llvm::any_of(op->getResults(), getPlainType)))
      ops.push_back(op);
  });
  DenseMap<Value, Value> plain;
  for (Operation *op : ops) {
    ImplicitLocOpBuilder b(op->getLoc(), op);
    for (OpOperand &use : op->getOpOperands()) {
      RankedTensorType type = getPlainType(use.get());
      if (!type)
        continue;
      // Beside its source the cast is outside the body of a gather.
      b.setInsertionPointAfterValue(use.get());
      Value &cast = plain[use.get()];
      use.set(cast = cast ? cast : castTo(b, use.get(), type));
    }
    b.setInsertionPointAfter(op);
    for (Value result : op->getResults()) {
      RankedTensorType type = getPlainType(result);
      if (!type)
        continue;
      auto encoded = tensor::CastOp::create(b, result.getType(), result);
      result.replaceAllUsesExcept(encoded, encoded);
      result.setType(type);
      plain[encoded] = result;
    }
  }
  return !ops.empty();
}
