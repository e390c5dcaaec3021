#include "AD/Builders/Generic.h"

#include "AD/Analysis/Constants.h"
#include "AD/Analysis/Structured.h"
#include "AD/Builders/Values.h"

#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ad;

Sizes ad::getRunningLoops(ArrayRef<OpFoldResult> loops, BoundLoops bound) {
  Sizes running;
  for (auto [size, value] : llvm::zip_equal(loops, bound))
    if (!value)
      running.push_back(size);
  return running;
}

std::optional<View> View::find(ImplicitLocOpBuilder &builder, AffineMap map,
                               ArrayRef<OpFoldResult> loops, BoundLoops bound,
                               ArrayRef<OpFoldResult> tensorSizes) {
  SmallVector<AffineExpr> renumbered, results;
  unsigned running = 0;
  for (Value value : bound)
    renumbered.push_back(builder.getAffineDimExpr(value ? 0 : running++));
  View view;
  auto addDim = [&](OpFoldResult offset, OpFoldResult size, int64_t stride, AffineExpr result) {
    view.offsets.push_back(offset);
    view.sizes.push_back(size);
    view.strides.push_back(builder.getIndexAttr(stride));
    if (result) {
      view.shape.push_back(size);
      results.push_back(result);
    }
  };
  for (auto [expression, tensorSize] : llvm::zip_equal(map.getResults(), tensorSizes)) {
    std::optional<LinearIndex> index = LinearIndex::match(expression);
    SmallVector<std::pair<unsigned, int64_t>> free;
    Index offset(builder, index ? index->offset : 0);
    for (auto [loop, stride] : index ? index->strides : LinearIndex().strides) {
      if (bound[loop])
        offset = Index(builder, bound[loop]) * stride + offset;
      else
        free.emplace_back(loop, stride);
    }
    if (index && free.empty())
      addDim(offset, builder.getIndexAttr(1), 1, nullptr);
    else if (free.size() == 1 && free[0].second > 0)
      addDim(offset, loops[free[0].first], free[0].second, renumbered[free[0].first]);
    else if (llvm::none_of(llvm::seq(bound.size()), [&](size_t loop) {
               return bound[loop] && expression.isFunctionOfDim(loop);
             }))
      addDim(builder.getIndexAttr(0), tensorSize, 1, expression.replaceDims(renumbered));
    else
      return std::nullopt;
  }
  view.map = AffineMap::get(running, 0, results, builder.getContext());
  return view;
}

/// Whether a view is all of a tensor. A dynamic size must be the very same value.
static bool isWhole(const View &view, OpBuilder &builder, Value tensor) {
  return view.shape.size() == view.sizes.size() && llvm::all_of(view.offsets, isZeroInteger) &&
         llvm::all_of(view.strides, isOneInteger) &&
         isEqualConstantIntOrValueArray(view.sizes, getSizes(builder, tensor));
}

Value View::extract(ImplicitLocOpBuilder &builder, Value tensor) const {
  RankedTensorType type = getTensorType(shape, getElementTypeOrSelf(tensor));
  if (isWhole(*this, builder, tensor))
    return castTo(builder, tensor, type);
  return tensor::ExtractSliceOp::create(builder, type, tensor, offsets, sizes, strides);
}

Value View::insert(ImplicitLocOpBuilder &builder, Value part, Value tensor) const {
  if (isWhole(*this, builder, tensor))
    return castTo(builder, part, tensor.getType());
  return tensor::InsertSliceOp::create(builder, part, tensor, offsets, sizes, strides);
}

GenericBuilder::GenericBuilder(ImplicitLocOpBuilder &builder, Sizes loops)
    : builder(builder), outer(builder.saveInsertionPoint()), loops(std::move(loops)),
      body(std::make_unique<Block>()) {
  builder.setInsertionPointToEnd(body.get());
}

GenericBuilder::~GenericBuilder() {
  if (body && builder.getInsertionBlock() == body.get())
    builder.restoreInsertionPoint(outer);
}

SmallVector<Value> GenericBuilder::getIndices() {
  return llvm::map_to_vector(llvm::seq(loops.size()), [&](size_t loop) { return getIndex(loop); });
}

SmallVector<Value> GenericBuilder::getIndices(BoundLoops bound) {
  unsigned running = 0;
  return llvm::map_to_vector(bound,
                             [&](Value value) { return value ? value : getIndex(running++); });
}

Value GenericBuilder::read(Value operand, AffineMap map) {
  if (!isa<RankedTensorType>(operand.getType()))
    return operand;
  // A constant needs no memory and no residual, and rules can see that it is finite.
  if (TypedAttr constant = getSplatConstant(operand))
    return arith::ConstantOp::create(builder, constant);
  for (auto [position, input] : llvm::enumerate(inputs))
    if (input.tensor == operand && input.map == map)
      return body->getArgument(position);
  inputs.push_back({operand, map});
  return body->insertArgument(inputs.size() - 1, getElementTypeOrSelf(operand), builder.getLoc());
}

Value GenericBuilder::read(const Access &access, ArrayRef<OpFoldResult> allLoops,
                           BoundLoops bound) {
  if (!isa<RankedTensorType>(access.tensor.getType()))
    return access.tensor;
  std::optional<View> view = outside([&] {
    return View::find(builder, access.map, allLoops, bound, getSizes(builder, access.tensor));
  });
  if (view)
    return read(outside([&] { return view->extract(builder, access.tensor); }), view->map);
  return tensor::ExtractOp::create(builder, access.tensor,
                                   applyMap(builder, access.map, getIndices(bound)));
}

Value GenericBuilder::addOutput(Value tensor, AffineMap map) {
  outputs.push_back({tensor, map});
  return body->addArgument(getElementTypeOrSelf(tensor), builder.getLoc());
}

void GenericBuilder::trim(ValueRange elements, bool keepsEffects) {
  auto isNeeded = [&](Value value) {
    return !value.use_empty() || llvm::is_contained(elements, value);
  };
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*body)))
    if (llvm::none_of(op.getResults(), isNeeded) && (!keepsEffects || isMemoryEffectFree(&op)))
      op.erase();
  for (size_t position = inputs.size(); position-- > 0;) {
    if (isNeeded(body->getArgument(position)))
      continue;
    body->eraseArgument(position);
    inputs.erase(inputs.begin() + position);
  }
}

static bool hasLoop(ArrayRef<Access> accesses, AffineExpr loop) {
  return llvm::any_of(accesses, [&](const Access &access) {
    return llvm::is_contained(access.map.getResults(), loop);
  });
}

SmallVector<Value> GenericBuilder::yield(ValueRange elements, bool keepsEffects) {
  trim(elements, keepsEffects);
  // An op takes the sizes of its loops from its operands, so one may be there for its shape alone.
  SmallVector<AffineExpr> unsized;
  Sizes shape;
  SmallVector<utils::IteratorType> iterators;
  for (auto [position, size] : llvm::enumerate(loops)) {
    AffineExpr loop = builder.getAffineDimExpr(position);
    iterators.push_back(hasLoop(outputs, loop) ? utils::IteratorType::parallel
                                               : utils::IteratorType::reduction);
    if (!hasLoop(inputs, loop) && !hasLoop(outputs, loop)) {
      unsized.push_back(loop);
      shape.push_back(size);
    }
  }
  if (!unsized.empty()) {
    RankedTensorType type = getTensorType(shape, elements.front().getType());
    read(outside([&] { return createEmpty(builder, type, shape); }),
         AffineMap::get(loops.size(), 0, unsized, builder.getContext()));
  }
  linalg::YieldOp::create(builder, elements);
  builder.restoreInsertionPoint(outer);

  SmallVector<Value> operands;
  SmallVector<AffineMap> maps;
  for (const Access &access : llvm::concat<Access>(inputs, outputs)) {
    operands.push_back(access.tensor);
    maps.push_back(access.map);
  }
  ValueRange inits = ValueRange(operands).take_back(outputs.size());
  auto generic = linalg::GenericOp::create(builder, inits.getTypes(),
                                           ValueRange(operands).drop_back(outputs.size()), inits,
                                           maps, iterators);
  generic.getRegion().push_back(body.release());
  return generic.getResults();
}

Value GenericBuilder::collect(Value element) {
  RankedTensorType type = getTensorType(loops, element.getType());
  addOutput(outside([&] { return createEmpty(builder, type, loops); }), getIdentity());
  return yield(element).front();
}

Sizes ad::getLoopSizes(linalg::LinalgOp op, function_ref<Sizes(Value)> getOperandSizes) {
  Sizes loops(op.getNumLoops());
  for (OpOperand &operand : llvm::reverse(op->getOpOperands())) {
    if (!isa<RankedTensorType>(operand.get().getType()))
      continue;
    for (auto [result, size] : llvm::zip_equal(op.getMatchingIndexingMap(&operand).getResults(),
                                               getOperandSizes(operand.get()))) {
      auto loop = dyn_cast<AffineDimExpr>(result);
      if (loop && (!loops[loop.getPosition()] || isa<Attribute>(size)))
        loops[loop.getPosition()] = size;
    }
  }
  return loops;
}

SmallVector<Value> ad::applyMap(ImplicitLocOpBuilder &builder, AffineMap map, ValueRange indices) {
  return llvm::map_to_vector(map.getResults(), [&](AffineExpr result) {
    return affine::expandAffineExpr(builder, builder.getLoc(), result, indices, {});
  });
}

void ad::cloneBodyOp(OpBuilder &builder, Operation &op, IRMapping &mapping, ValueRange indices) {
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return mapping.map(index.getResult(), indices[index.getDim()]);
  builder.clone(op, mapping)->walk<WalkOrder::PreOrder>([&](Operation *nested) {
    auto index = dyn_cast<linalg::IndexOp>(nested);
    if (!index)
      return isa<linalg::LinalgOp>(nested) ? WalkResult::skip() : WalkResult::advance();
    index.replaceAllUsesWith(indices[index.getDim()]);
    index.erase();
    return WalkResult::skip();
  });
}
