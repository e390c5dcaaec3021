#include "Simplify/Rewrites.h"

#include "AD/Analysis/Products.h"
#include "Model/Size.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <variant>

namespace mlir::ad::codegen {
namespace {

constexpr int64_t fewestSteps = 4;
/// For a tensor that holds one value of each step. A larger one would not stay in any cache.
constexpr double maxStackBytes = 16 << 20;

/// A matrix product of static size whose body does nothing else.
bool isPlainMatrixProduct(linalg::GenericOp op) {
  Value term = addedTerm(op);
  return term && op.getNumDpsInputs() == 2 && !op.hasDynamicShape() &&
         cast<linalg::LinalgOp>(*op).hasOnlyProjectedPermutations() &&
         op.getBody()->getOperations().size() == 3 && isMatrixProduct(op, term) &&
         llvm::all_of(op->getOperandTypes(), llvm::IsaPred<RankedTensorType>);
}

int64_t elementsOf(Value tensor) { return cast<ShapedType>(tensor.getType()).getNumElements(); }

class StepBatcher {
public:
  StepBatcher(scf::ForOp loop, int64_t steps) : loop(loop), steps(steps), rewriter(loop) {}

  void run() {
    for (auto op : llvm::to_vector(loop.getOps<linalg::GenericOp>()))
      if (isPlainMatrixProduct(op) && !tryHoist(op))
        trySink(op);
  }

private:
  bool fitsStack(Value tensor) const {
    return double(steps) *
               double(elementsOf(tensor) * elementBytes(getElementTypeOrSelf(tensor))) <=
           maxStackBytes;
  }

  /// The slice that `value` is, if each step takes its own row of a tensor from outside.
  tensor::ExtractSliceOp asRowOfStep(Value value) {
    auto slice = value.getDefiningOp<tensor::ExtractSliceOp>();
    if (!slice || !loop.isDefinedOutsideOfLoop(slice.getSource()) ||
        slice.getSourceType() != stackType(value) || !slice.hasUnitStride() ||
        slice.getStaticSize(0) != 1 ||
        !llvm::all_of(llvm::seq<int64_t>(1, slice.getSourceType().getRank()),
                      [&](int64_t dim) { return slice.getStaticOffsets()[dim] == 0; }))
      return nullptr;
    Size row = Size::parse(slice.getMixedOffsets()[0]), step(loop.getInductionVar());
    return row == step || row == steps - 1 - step ? slice : nullptr;
  }

  RankedTensorType stackType(Value value) const {
    return RankedTensorType::Builder(cast<RankedTensorType>(value.getType())).insertDim(steps, 0);
  }

  struct Row {
    SmallVector<OpFoldResult> offsets, sizes, strides;
  };

  Row rowAt(Value position, Value value) {
    auto shape = stackType(value).getShape();
    Row row{SmallVector<OpFoldResult>(shape.size(), rewriter.getIndexAttr(0)),
            getAsIndexOpFoldResult(loop.getContext(), shape),
            SmallVector<OpFoldResult>(shape.size(), rewriter.getIndexAttr(1))};
    row.offsets[0] = position;
    row.sizes[0] = rewriter.getIndexAttr(1);
    return row;
  }

  /// `op` with a first loop over the steps, along which the `operands` of a higher rank run.
  Value emitBatched(linalg::GenericOp op, ValueRange operands, utils::IteratorType kind) {
    SmallVector<AffineMap> maps;
    for (auto [map, old, operand] :
         llvm::zip(op.getIndexingMapsArray(), op->getOperands(), operands)) {
      maps.push_back(map.shiftDims(1));
      if (old.getType() != operand.getType())
        maps.back() = maps.back().insertResult(rewriter.getAffineDimExpr(0), 0);
    }
    SmallVector<utils::IteratorType> kinds{kind};
    llvm::append_range(kinds, op.getIteratorTypesArray());
    auto batched = linalg::GenericOp::create(rewriter, op.getLoc(), operands.back().getType(),
                                             operands.drop_back(), operands.back(), maps, kinds);
    batched.getRegion().takeBody(op.getRegion());
    return batched.getResult(0);
  }

  /// `inputs[step] @ weights`
  bool tryHoist(linalg::GenericOp op) {
    auto fill = op.getOutputs()[0].getDefiningOp<linalg::FillOp>();
    int side = loop.isDefinedOutsideOfLoop(op.getInputs()[0]);
    tensor::ExtractSliceOp slice = asRowOfStep(op.getInputs()[side]);
    Value weights = op.getInputs()[1 - side], result = op.getResult(0);
    if (!fill || !slice || !loop.isDefinedOutsideOfLoop(fill.value()) ||
        !loop.isDefinedOutsideOfLoop(weights) || elementsOf(result) > elementsOf(weights) ||
        !fitsStack(result))
      return false;
    Location loc = op.getLoc();
    rewriter.setInsertionPoint(loop);
    Value empty = tensor::EmptyOp::create(rewriter, loc, stackType(result), ValueRange());
    SmallVector<Value> operands{
        weights, weights, linalg::FillOp::create(rewriter, loc, fill.value(), empty).getResult(0)};
    operands[side] = slice.getSource();
    Value all = emitBatched(op, operands, utils::IteratorType::parallel);
    rewriter.setInsertionPoint(op);
    Row row = rowAt(slice.getOffsets()[0], result);
    rewriter.replaceOpWithNewOp<tensor::ExtractSliceOp>(
        op, cast<RankedTensorType>(result.getType()), all, row.offsets, row.sizes, row.strides);
    return true;
  }

  /// Makes the loop keep `value` of each step at `position`, and returns which result has them.
  unsigned stack(Value value, Value position) {
    for (auto [insert, number] : stacks)
      if (insert.getSource() == value && insert.getOffsets()[0] == position)
        return number;
    unsigned number = loop.getNumResults();
    rewriter.setInsertionPoint(loop);
    Value empty = tensor::EmptyOp::create(rewriter, value.getLoc(), stackType(value), ValueRange());
    loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
        rewriter, empty, false, [&](OpBuilder &builder, Location, ArrayRef<BlockArgument> added) {
          Row row = rowAt(position, value);
          stacks.push_back({tensor::InsertSliceOp::create(builder, value.getLoc(), value, added[0],
                                                          row.offsets, row.sizes, row.strides),
                            number});
          return SmallVector<Value>{stacks.back().first};
        }));
    return number;
  }

  /// `total += a[step] @ b[step]`, where the total is larger than its factors.
  void trySink(linalg::GenericOp op) {
    auto total = dyn_cast<BlockArgument>(op.getOutputs()[0]);
    if (!total || total.getOwner() != loop.getBody() || !total.hasOneUse() || !op->hasOneUse() ||
        loop.getTiedLoopYieldedValue(total)->get() != op.getResult(0) ||
        llvm::any_of(op.getInputs(), [&](Value input) {
          return !asRowOfStep(input) &&
                 (elementsOf(input) > elementsOf(total) || !fitsStack(input));
        }))
      return;
    unsigned number = loop.getTiedLoopResult(total).getResultNumber();
    auto position = [&]() -> Value {
      for (Value input : op.getInputs())
        if (tensor::ExtractSliceOp slice = asRowOfStep(input))
          return slice.getOffsets()[0];
      return loop.getInductionVar();
    };
    SmallVector<std::variant<Value, unsigned>> sources;
    for (unsigned side : {0, 1}) {
      Value input = op.getInputs()[side];
      tensor::ExtractSliceOp slice = asRowOfStep(input);
      if (slice && Size::parse(slice.getOffsets()[0]) == Size::parse(position()))
        sources.emplace_back(slice.getSource());
      else
        sources.emplace_back(stack(input, position()));
    }
    SmallVector<Value> operands;
    for (const auto &source : sources)
      operands.push_back(source.index() == 0 ? std::get<0>(source)
                                             : loop.getResult(std::get<1>(source)));
    operands.push_back(loop.getInits()[number]);
    rewriter.setInsertionPointAfter(loop);
    loop.getResult(number).replaceAllUsesWith(
        emitBatched(op, operands, utils::IteratorType::reduction));
    rewriter.replaceOp(op, op.getOutputs());
  }

  scf::ForOp loop;
  int64_t steps;
  IRRewriter rewriter;
  SmallVector<std::pair<tensor::InsertSliceOp, unsigned>> stacks;
};

} // namespace

void batchProductsOverSteps(Operation *root) {
  SmallVector<scf::ForOp> loops;
  root->walk([&](scf::ForOp loop) { loops.push_back(loop); });
  for (scf::ForOp loop : loops) {
    int64_t steps = getConstantIntValue(loop.getUpperBound()).value_or(0);
    if (steps >= fewestSteps && isConstantIntValue(loop.getLowerBound(), 0) &&
        loop.getConstantStep() == 1 && loop.getInductionVar().getType().isIndex())
      StepBatcher(loop, steps).run();
  }
}

} // namespace mlir::ad::codegen
