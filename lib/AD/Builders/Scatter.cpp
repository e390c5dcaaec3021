#include "AD/Builders/Scatter.h"

#include "AD/Builders/Inline.h"
#include "AD/Builders/Loops.h"
#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ad;

void ad::lowerToLoops(ScatterAddOp op, PositionCheck check) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto addUpdate = [&](ValueRange indices, ValueRange sums) -> SmallVector<Value> {
    SmallVector<Value> position = inlineBlock(b, *op.getBody(), indices);
    if (check)
      check(b, op.getDest(), position);
    Value old = tensor::ExtractOp::create(b, sums[0], position);
    Value sum = createSum(b, old, tensor::ExtractOp::create(b, op.getUpdates(), indices));
    return {tensor::InsertOp::create(b, sum, sums[0], position)};
  };
  replaceOp(op, createLoopNest(b, getSizes(b, op.getUpdates()), op.getDest(), addUpdate));
}
