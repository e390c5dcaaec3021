#include "AD/Builders/Forall.h"

#include "AD/Builders/Inline.h"
#include "AD/Builders/Rows.h"
#include "AD/Builders/Values.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::ad;

/// Whether the counter is the number of the step, and its upper bound is never negative.
static bool countsFromZero(OpFoldResult lower, OpFoldResult upper, OpFoldResult step) {
  auto value = dyn_cast<Value>(upper);
  return isZeroInteger(lower) && isOneInteger(step) &&
         (getConstantIntValue(upper).value_or(-1) >= 0 ||
          (value && value.getDefiningOp<tensor::DimOp>()));
}

ForallBuilder::ForallBuilder(ImplicitLocOpBuilder &builder, const Sizes &lower, const Sizes &upper,
                             const Sizes &steps)
    : builder(builder) {
  for (auto [from, to, step] : llvm::zip_equal(lower, upper, steps))
    counts.push_back(
        countsFromZero(from, to, step) ? to : (Index(builder, to) - from).max(0).ceilDiv(step));
  draft = scf::ForallOp::create(builder, lower, upper, steps, ValueRange(), std::nullopt);
  draft.getTerminator().erase();
  builder.setInsertionPointToEnd(draft.getBody());
}

void ForallBuilder::insert(Value part, Value whole, const Sizes &offsets, const Sizes &sizes,
                           const Sizes &strides) {
  outputs.push_back({part, whole, offsets, sizes, strides});
}

void ForallBuilder::stack(Value value) {
  value = vectorToTensor(builder, value);
  Type element = getElementTypeOrSelf(value);
  Sizes row = getSizes(builder, value), shape = counts, offsets;
  llvm::append_range(shape, row);
  Value whole = outside([&] { return createEmpty(builder, getTensorType(shape, element), shape); });
  if (llvm::any_of(shape, isZeroInteger))
    return insert(nullptr, whole, {}, {}, {});
  for (auto [counter, lower, step] :
       llvm::zip_equal(getCounters(), draft.getMixedLowerBound(), draft.getMixedStep()))
    offsets.push_back((Index(builder, counter) - lower).ceilDiv(step));
  offsets.resize(shape.size(), builder.getIndexAttr(0));
  // The slice keeps its rank, since upstream confuses which dimensions of size 1 one drops.
  Sizes strides(shape.size(), builder.getIndexAttr(1)), sizes = strides;
  llvm::copy(row, sizes.begin() + counts.size());
  RankedTensorType type = getTensorType(sizes, element);
  SmallVector<ReassociationIndices> groups(row.size());
  for (int64_t dim = 0; !row.empty() && dim < type.getRank(); ++dim)
    groups[std::max<int64_t>(dim - counts.size(), 0)].push_back(dim);
  insert(isa<TensorType>(value.getType()) ? createExpansion(builder, value, type, groups, sizes)
                                          : tensor::FromElementsOp::create(builder, type, value),
         whole, offsets, sizes, strides);
}

SmallVector<Value> ForallBuilder::finish() {
  builder.setInsertionPoint(draft);
  auto loop = scf::ForallOp::create(
      builder, draft.getMixedLowerBound(), draft.getMixedUpperBound(), draft.getMixedStep(),
      llvm::map_to_vector(outputs, [](const Output &output) { return output.whole; }),
      std::nullopt);
  Block &body = *loop.getBody();
  body.getOperations().splice(body.begin(), draft.getBody()->getOperations());
  builder.setInsertionPointToEnd(loop.getTerminator().getBody());
  for (auto [output, shared] : llvm::zip_equal(outputs, loop.getRegionIterArgs()))
    if (output.part)
      tensor::ParallelInsertSliceOp::create(builder, output.part, shared, output.offsets,
                                            output.sizes, output.strides);
  for (auto [from, to] : llvm::zip_equal(getCounters(), loop.getInductionVars()))
    from.replaceAllUsesWith(to);
  draft.erase();
  builder.setInsertionPointAfter(loop);
  return loop.getResults();
}

SmallVector<Value>
ad::createSequential(ImplicitLocOpBuilder &b, LoopLikeOpInterface op, ValueRange inits,
                     function_ref<SmallVector<Value>(ValueRange, ValueRange)> body) {
  SmallVector<LoopBounds> bounds;
  Sizes counts;
  for (auto [lower, upper, step] :
       llvm::zip_equal(*op.getLoopLowerBounds(), *op.getLoopUpperBounds(), *op.getLoopSteps())) {
    bounds.push_back(
        {Index(b, lower).getValue(), Index(b, upper).getValue(), Index(b, step).getValue(), false});
    counts.push_back(countsFromZero(lower, upper, step) ? upper : bounds.back().getTripCount(b));
  }
  return createLoopNest(b, counts, inits, [&](ValueRange numbers, ValueRange carries) {
    SmallVector<Value> indices;
    for (auto [bound, number] : llvm::zip_equal(bounds, numbers))
      indices.push_back(bound.getInductionValue(b, number));
    return body(indices, carries);
  });
}

void ad::makeSequential(scf::ForallOp loop) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  auto step = [&](ValueRange indices, ValueRange carries) {
    SmallVector<Value> arguments(indices), next(carries);
    llvm::append_range(arguments, carries);
    scf::InParallelOp inserts = loop.getTerminator();
    Block &body = *b.getInsertionBlock();
    body.getOperations().splice(body.end(), loop.getBody()->getOperations());
    for (auto insert : inserts.getBody()->getOps<tensor::ParallelInsertSliceOp>()) {
      Value &whole = next[cast<BlockArgument>(insert.getDest()).getArgNumber() - indices.size()];
      whole = tensor::InsertSliceOp::create(b, insert.getLoc(), insert.getSource(), whole,
                                            insert.getMixedOffsets(), insert.getMixedSizes(),
                                            insert.getMixedStrides());
    }
    inserts.erase();
    for (auto [from, to] : llvm::zip_equal(loop.getBody()->getArguments(), arguments))
      from.replaceAllUsesWith(to);
    return next;
  };
  replaceOp(loop, createSequential(b, loop, loop.getOutputs(), step));
}
