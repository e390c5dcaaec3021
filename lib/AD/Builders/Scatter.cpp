#include "AD/Builders/Scatter.h"

#include "AD/Builders/Inline.h"
#include "AD/Builders/Loops.h"
#include "AD/Builders/Scalars.h"
#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ad;

using Combiner = arith::AtomicRMWKind;

static bool isSum(Combiner combiner) {
  return combiner == Combiner::addf || combiner == Combiner::addi;
}

Combiner ad::getCombiner(Operation *scatter) {
  if (auto general = dyn_cast<ScatterOp>(scatter))
    return general.getCombiner();
  return isDifferentiable(scatter->getResult(0).getType()) ? Combiner::addf : Combiner::addi;
}

Value ad::createScatter(ImplicitLocOpBuilder &builder, Combiner combiner, Value updates,
                        Value destination,
                        function_ref<SmallVector<Value>(ValueRange)> getPosition) {
  Value sum = createScatterAdd(builder, updates, destination, getPosition);
  if (isSum(combiner))
    return sum;
  auto op = ScatterOp::create(builder, destination.getType(), updates, destination, combiner);
  op.getPosition().takeBody(sum.getDefiningOp()->getRegion(0));
  sum.getDefiningOp()->erase();
  return op;
}

void ad::preferScatterAdd(ScatterOp op) {
  if (!isSum(op.getCombiner()))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto sum = ScatterAddOp::create(b, op.getType(), op.getUpdates(), op.getDest());
  sum.getPosition().takeBody(op.getPosition());
  replaceOp(op, sum.getResult());
}

Value ad::createCombination(ImplicitLocOpBuilder &b, Combiner combiner, Value old, Value update) {
  if (combiner == Combiner::assign)
    return update;
  if (isSum(combiner))
    return createSum(b, old, update);
  if (combiner == Combiner::mulf)
    return (Scalar(b, old) * Scalar(b, update)).getValue();
  return arith::getReductionOp(combiner, b, b.getLoc(), old, update);
}

void ad::lowerToLoops(Operation *scatter, PositionCheck check) {
  ImplicitLocOpBuilder b(scatter->getLoc(), scatter);
  Value updates = scatter->getOperand(0), dest = scatter->getOperand(1);
  Combiner combiner = getCombiner(scatter);
  auto applyUpdate = [&](ValueRange indices, ValueRange tensors) -> SmallVector<Value> {
    SmallVector<Value> position = inlineBlock(b, scatter->getRegion(0).front(), indices);
    if (check)
      check(b, dest, position);
    Value old = combiner == Combiner::assign
                    ? Value()
                    : tensor::ExtractOp::create(b, tensors[0], position).getResult();
    Value update = tensor::ExtractOp::create(b, updates, indices);
    return {tensor::InsertOp::create(b, createCombination(b, combiner, old, update), tensors[0],
                                     position)};
  };
  replaceOp(scatter, createLoopNest(b, getSizes(b, updates), dest, applyUpdate));
}
