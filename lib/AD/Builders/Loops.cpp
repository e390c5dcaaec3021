#include "AD/Builders/Loops.h"

#include "AD/Builders/Inline.h"

#include "mlir/IR/IRMapping.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::ad;

scf::WhileOp ad::createPlainWhile(ImplicitLocOpBuilder &builder, ValueRange inits) {
  return scf::WhileOp::create(
      builder, inits.getTypes(), inits,
      [](OpBuilder &b, Location location, ValueRange carries) {
        scf::ConditionOp::create(b, location, carries.front(), carries);
      },
      [](OpBuilder &, Location, ValueRange) {});
}

ValueRange ad::rotateToPlainWhile(ImplicitLocOpBuilder &builder, scf::WhileOp loop) {
  IRMapping mapping;
  mapping.map(loop.getBeforeArguments(), loop.getInits());
  for (Operation &nested : loop.getBeforeBody()->without_terminator())
    builder.clone(nested, mapping);
  scf::WhileOp plain = createPlainWhile(
      builder, llvm::map_to_vector(loop.getConditionOp().getOperands(),
                                   [&](Value value) { return mapping.lookupOrDefault(value); }));
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(plain.getAfterBody());
  SmallVector<Value> next =
      inlineBlock(builder, *loop.getAfterBody(), plain.getAfterArguments().drop_front());
  scf::YieldOp::create(builder, inlineBlock(builder, *loop.getBeforeBody(), next));
  return plain.getResults().drop_front();
}

scf::ForOp ad::createFor(ImplicitLocOpBuilder &builder, OpFoldResult from, OpFoldResult to,
                         ValueRange inits) {
  Value lower = Index(builder, from).getValue(), upper = Index(builder, to).getValue();
  return scf::ForOp::create(builder, lower, upper, Index(builder, 1).getValue(), inits,
                            [](OpBuilder &, Location, Value, ValueRange) {});
}

SmallVector<Value>
ad::createLoopNest(ImplicitLocOpBuilder &builder, ArrayRef<OpFoldResult> sizes, ValueRange inits,
                   function_ref<SmallVector<Value>(ValueRange, ValueRange)> body) {
  SmallVector<scf::ForOp> loops;
  SmallVector<Value> indices, carries(inits);
  for (OpFoldResult size : sizes) {
    loops.push_back(createFor(builder, builder.getIndexAttr(0), size, carries));
    builder.setInsertionPointToEnd(loops.back().getBody());
    indices.push_back(loops.back().getInductionVar());
    carries = llvm::to_vector_of<Value>(loops.back().getRegionIterArgs());
  }
  carries = body(indices, carries);
  for (scf::ForOp loop : llvm::reverse(loops)) {
    scf::YieldOp::create(builder, carries);
    builder.setInsertionPointAfter(loop);
    carries = loop.getResults();
  }
  return carries;
}

scf::ForOp LoopBounds::createLoop(ImplicitLocOpBuilder &builder, ValueRange inits) const {
  return scf::ForOp::create(
      builder, lower, upper, step, inits, [](OpBuilder &, Location, Value, ValueRange) {},
      isUnsigned);
}

static Index toIndex(ImplicitLocOpBuilder &builder, Value bound, bool isUnsigned) {
  if (!bound.getType().isIndex())
    bound = isUnsigned ? builder.createOrFold<arith::IndexCastUIOp>(builder.getIndexType(), bound)
                       : builder.createOrFold<arith::IndexCastOp>(builder.getIndexType(), bound);
  return {builder, getAsOpFoldResult(bound)};
}

Index LoopBounds::getTripCount(ImplicitLocOpBuilder &builder) const {
  Value end = isUnsigned ? builder.createOrFold<arith::MaxUIOp>(upper, lower)
                         : builder.createOrFold<arith::MaxSIOp>(upper, lower);
  return {builder, getAsOpFoldResult(getStepNumber(builder, end))};
}

Value LoopBounds::getStepNumber(ImplicitLocOpBuilder &builder, Value inductionValue) const {
  Index position = toIndex(builder, inductionValue, isUnsigned);
  Index span = position - toIndex(builder, lower, isUnsigned);
  return span.ceilDiv(toIndex(builder, step, isUnsigned)).getValue();
}

Value LoopBounds::getInductionValue(ImplicitLocOpBuilder &builder, Value number) const {
  if (!lower.getType().isIndex())
    number = arith::IndexCastOp::create(builder, lower.getType(), number);
  return builder.createOrFold<arith::AddIOp>(builder.createOrFold<arith::MulIOp>(number, step),
                                             lower);
}

Operation *ad::extendOp(Operation *op, ValueRange operands, TypeRange results) {
  OperationState state(op->getLoc(), op->getName(), op->getOperands(), op->getResultTypes(),
                       op->getAttrs());
  state.addOperands(operands);
  state.addTypes(results);
  for (Region &region : op->getRegions())
    state.addRegion()->takeBody(region);
  Operation *extended = OpBuilder(op).create(state);
  op->replaceAllUsesWith(extended->getResults().take_front(op->getNumResults()));
  op->erase();
  return extended;
}
