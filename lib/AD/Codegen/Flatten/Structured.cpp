// A `linalg` op as loops, whose reductions are carried as scalars.

#include "Flatten/Flattener.h"

#include "AD/IR/ADOps.h"

#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::ad::codegen {
namespace {

/// A longer sum of f32 is added in f64, so that its error does not grow with its length.
constexpr int64_t longestSingleSum = 128;

/// The sum that yields output `number`, if nothing else in the body uses the running value.
arith::AddFOp sumOf(linalg::LinalgOp op, unsigned number) {
  Value running = op.getRegionOutputArgs()[number];
  auto sum = op.getBlock()->getTerminator()->getOperand(number).getDefiningOp<arith::AddFOp>();
  return sum && sum->hasOneUse() && running.hasOneUse() &&
                 llvm::is_contained(sum->getOperands(), running)
             ? sum
             : nullptr;
}

/// The loops that every output leaves out. They can be the innermost without reordering a result.
SmallVector<unsigned> findReducedLoops(linalg::LinalgOp op) {
  AffineMap map = op.getMatchingIndexingMap(op.getDpsInitOperand(0));
  for (OpOperand &output : op.getDpsInitsMutable())
    if (op.getMatchingIndexingMap(&output) != map || !map.isProjectedPermutation())
      return {};
  return llvm::filter_to_vector(llvm::seq(op.getNumLoops()),
                                [&](unsigned loop) { return !map.isFunctionOfDim(loop); });
}

Value convert(ImplicitLocOpBuilder &b, Value value, Type type) {
  if (value.getType() == type)
    return value;
  return value.getType().getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth()
             ? b.createOrFold<arith::ExtFOp>(type, value)
             : b.createOrFold<arith::TruncFOp>(type, value);
}

Value isNonZero(ImplicitLocOpBuilder &b, Value value) {
  return b.createOrFold<arith::CmpFOp>(
      arith::CmpFPredicate::UNE, value,
      arith::ConstantOp::create(b, b.getZeroAttr(value.getType())));
}

} // namespace

Shape Flattener::positionOf(AffineMap map, ArrayRef<Size> at) {
  return llvm::map_to_vector<4>(map.getResults(), [&](AffineExpr expr) {
    if (auto dim = dyn_cast<AffineDimExpr>(expr))
      return at[dim.getPosition()];
    Values all = llvm::map_to_vector(at, [&](const Size &counter) { return emit(counter); });
    return Size::parse(affine::expandAffineExpr(b, b.getLoc(), expr, all, {}));
  });
}

/// The running value of a sum may be wider than its output.
Flattener::Values Flattener::emitStep(linalg::LinalgOp op, ArrayRef<Size> at, ValueRange running) {
  Shape outer = std::exchange(point, Shape(at));
  for (OpOperand *input : op.getDpsInputOperands()) {
    if (!op.payloadUsesValueFromOperand(input))
      continue;
    mapping.map(
        op.getMatchingBlockArgument(input),
        isa<TensorType>(input->get().getType())
            ? read(elementsOf(input->get()), positionOf(op.getMatchingIndexingMap(input), at))
            : scalar(input->get()));
  }
  for (auto [argument, value] : llvm::zip(op.getRegionOutputArgs(), running))
    mapping.map(argument, convert(b, value, argument.getType()));
  emitOps(*op.getBlock());
  Values next = scalars(op.getBlock()->getTerminator()->getOperands());
  for (auto [number, before, after] : llvm::enumerate(running, next)) {
    arith::AddFOp sum = op.getNumReductionLoops() > 0 ? sumOf(op, number) : nullptr;
    if (!sum)
      continue;
    Value term = sum.getLhs() == op.getRegionOutputArgs()[number] ? sum.getRhs() : sum.getLhs();
    auto wide = [&](Value original) { return convert(b, scalar(original), before.getType()); };
    Operation *product = term.getDefiningOp();
    auto scale = dyn_cast_if_present<ScaleOp>(product);
    if (!target.hasFMA || (scale ? scale.getDivide() : !isa_and_present<arith::MulFOp>(product))) {
      after = arith::AddFOp::create(b, before, wide(term));
      continue;
    }
    Value lhs = wide(product->getOperand(0)), rhs = wide(product->getOperand(1));
    after = math::FmaOp::create(b, lhs, rhs, before);
    if (scale)
      after = arith::SelectOp::create(
          b, arith::AndIOp::create(b, isNonZero(b, lhs), isNonZero(b, rhs)), after, before);
  }
  point = outer;
  return next;
}

void Flattener::emitStructured(linalg::LinalgOp op) {
  if (auto fill = dyn_cast<linalg::FillOp>(*op);
      fill && fill.value().getType() == getElementTypeOrSelf(fill.output())) {
    Elements filled{fill.value().getType(), elementsOf(fill.output()).sizes, nullptr,
                    scalar(fill.value())};
    tensors[op->getResult(0)] = filled;
    return;
  }
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  SmallVector<unsigned> reduced = findReducedLoops(op), kept;
  Shape keptSizes, reducedSizes;
  for (auto [loop, size] : llvm::enumerate(ranges)) {
    bool isReduced = llvm::is_contained(reduced, loop);
    (isReduced ? reducedSizes : keptSizes).push_back(size);
    if (!isReduced)
      kept.push_back(loop);
  }
  int64_t terms = *product(reducedSizes).constant();

  // An output whose every element is written once needs no copy of what it starts as.
  std::vector<Elements> starts, results;
  SmallVector<AffineMap> maps;
  for (OpOperand &output : op.getDpsInitsMutable()) {
    AffineMap map = maps.emplace_back(op.getMatchingIndexingMap(&output));
    bool isWrittenOnce = map.isProjectedPermutation() && map.getNumResults() == kept.size();
    results.push_back(own(output, !isWrittenOnce));
    starts.push_back(isWrittenOnce ? elementsOf(output.get()) : results.back());
  }
  auto runningType = [&](unsigned number) -> Type {
    Type type = results[number].type;
    if (terms < 2 || !sumOf(op, number))
      return type;
    if (terms > longestSingleSum)
      return b.getF64Type();
    return elementBytes(type) < 4 ? b.getF32Type() : type;
  };

  auto ops = std::max<int64_t>(int64_t(op.getBlock()->getOperations().size()) - 1, 2);
  forEach(keptSizes, ops * std::max<int64_t>(terms, 1), [&](ArrayRef<Size> outer) {
    Shape at(ranges.size());
    for (auto [loop, counter] : llvm::zip(kept, outer))
      at[loop] = counter;
    Values running;
    for (auto [number, start, map] : llvm::enumerate(starts, maps))
      running.push_back(convert(b, read(start, positionOf(map, at)), runningType(number)));
    running = repeat(reducedSizes, ops, running, [&](ArrayRef<Size> inner, ValueRange before) {
      Shape all = at;
      for (auto [loop, counter] : llvm::zip(reduced, inner))
        all[loop] = counter;
      return emitStep(op, all, before);
    });
    for (auto [value, result, map] : llvm::zip(running, results, maps))
      write(convert(b, value, result.type), result, positionOf(map, at));
  });
  for (auto [result, elements] : llvm::zip(op->getResults(), results))
    tensors[result] = elements;
}

} // namespace mlir::ad::codegen
