#include "AD/Transforms/SelectedUpdates.h"

#include "AD/Builders/Generic.h"
#include "AD/Builders/Inline.h"
#include "AD/Builders/Sizes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ad;

namespace {

/// `condition` is an i1, or a tensor of one.
struct Choice {
  Value condition, ifTrue, ifFalse;
};

} // namespace

/// The input that a body's `value` is an element of, or null.
static OpOperand *findInput(linalg::LinalgOp op, Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (!argument || argument.getOwner() != op.getBlock())
    return nullptr;
  OpOperand *operand = op.getMatchingOpOperand(argument);
  return op.isDpsInput(operand) ? operand : nullptr;
}

static Value getYielded(linalg::LinalgOp op) {
  bool isMap = op && op->getNumResults() == 1 && op.getNumReductionLoops() == 0 &&
               op.getMatchingIndexingMap(op.getDpsInitOperand(0)).isIdentity();
  return isMap ? op.getBlock()->getTerminator()->getOperand(0) : nullptr;
}

/// The one truth value that all elements are, or null.
static Value findUniform(Value condition) {
  auto type = dyn_cast<ShapedType>(condition.getType());
  if (!type || (type.hasStaticShape() && type.getNumElements() == 1))
    return condition;
  auto repeat = condition.getDefiningOp<linalg::LinalgOp>();
  Value yielded = getYielded(repeat);
  OpOperand *source = yielded ? findInput(repeat, yielded) : nullptr;
  return source ? findUniform(source->get()) : nullptr;
}

static std::optional<Choice> matchChoice(Operation *op) {
  if (auto select = dyn_cast<arith::SelectOp>(op))
    return Choice{select.getCondition(), select.getTrueValue(), select.getFalseValue()};
  auto map = dyn_cast<linalg::LinalgOp>(op);
  Value yielded = getYielded(map);
  auto select = yielded ? yielded.getDefiningOp<arith::SelectOp>() : nullptr;
  if (!select || map.getBlock()->getOperations().size() != 2 || select->getParentOp() != op)
    return std::nullopt;
  auto inputs = llvm::map_to_vector(select->getOperands(),
                                    [&](Value value) { return findInput(map, value); });
  if (llvm::is_contained(inputs, nullptr) || !map.getMatchingIndexingMap(inputs[1]).isIdentity() ||
      !map.getMatchingIndexingMap(inputs[2]).isIdentity())
    return std::nullopt;
  return Choice{inputs[0]->get(), inputs[1]->get(), inputs[2]->get()};
}

/// The inserts that lead from `old` to `updated`, last first, or none.
static SmallVector<tensor::InsertSliceOp> findInserts(Value updated, Value old) {
  SmallVector<tensor::InsertSliceOp> inserts;
  for (; updated != old; updated = inserts.back().getDest()) {
    auto insert = updated.getDefiningOp<tensor::InsertSliceOp>();
    if (!insert || !updated.hasOneUse())
      return {};
    inserts.push_back(insert);
  }
  return inserts;
}

static void narrow(Operation *op) {
  std::optional<Choice> choice = matchChoice(op);
  if (!choice || !isa<RankedTensorType>(choice->ifTrue.getType()) ||
      choice->ifTrue.getType() != op->getResult(0).getType())
    return;
  SmallVector<tensor::InsertSliceOp> inserts = findInserts(choice->ifTrue, choice->ifFalse);
  bool updatesIfTrue = !inserts.empty();
  if (!updatesIfTrue)
    inserts = findInserts(choice->ifFalse, choice->ifTrue);
  Value condition = inserts.empty() ? nullptr : findUniform(choice->condition);
  if (!condition)
    return;

  ImplicitLocOpBuilder b(op->getLoc(), op);
  if (auto type = dyn_cast<ShapedType>(condition.getType()))
    condition = tensor::ExtractOp::create(
        b, condition, SmallVector<Value>(type.getRank(), arith::ConstantIndexOp::create(b, 0)));
  Value whole = inserts.back().getDest();
  for (tensor::InsertSliceOp insert : llvm::reverse(inserts)) {
    Value kept = tensor::ExtractSliceOp::create(b, insert.getSourceType(), whole,
                                                insert.getMixedOffsets(), insert.getMixedSizes(),
                                                insert.getMixedStrides());
    GenericBuilder nest(b, getSizes(b, kept));
    Value ifTrue = nest.read(insert.getSource(), nest.getIdentity()),
          ifFalse = nest.read(kept, nest.getIdentity());
    if (!updatesIfTrue)
      std::swap(ifTrue, ifFalse);
    Value part = nest.collect(arith::SelectOp::create(b, condition, ifTrue, ifFalse));
    whole = tensor::InsertSliceOp::create(b, part, whole, insert.getMixedOffsets(),
                                          insert.getMixedSizes(), insert.getMixedStrides());
  }
  replaceOp(op, whole);
  for (tensor::InsertSliceOp insert : inserts)
    insert.erase();
}

void ad::narrowSelectedUpdates(Operation *root) {
  SmallVector<Operation *> choices;
  root->walk([&](Operation *op) {
    if (isa<arith::SelectOp, linalg::GenericOp>(op) &&
        llvm::any_of(op->getOperands(),
                     [](Value value) { return value.getDefiningOp<tensor::InsertSliceOp>(); }))
      choices.push_back(op);
  });
  llvm::for_each(choices, narrow);
}
