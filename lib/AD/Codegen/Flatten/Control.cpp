// Branches and loops. They hand on only scalars, since lanes that part ways must agree on where
// each tensor is.

#include "Flatten/Flattener.h"
#include "Flatten/Ownership.h"

#include "AD/Builders/Sizes.h"

namespace mlir::ad::codegen {
namespace {

/// The types of what `handOn` returns.
SmallVector<Type> handedTypes(TypeRange types) {
  SmallVector<Type> handed;
  for (Type type : types) {
    if (auto tensor = dyn_cast<RankedTensorType>(type))
      handed.append(tensor.getNumDynamicDims(), IndexType::get(type.getContext()));
    else
      handed.push_back(type);
  }
  return handed;
}

/// Whether the array of `elements` can go on to hold any tensor that has the type of `operand`.
bool canBecomeHome(const Elements &elements, OpOperand &operand, Operation *outside) {
  return elements.isOwned && isLastUse(operand) &&
         !(outside && outside->isAncestor(elements.array.getDefiningOp())) &&
         (cast<TensorType>(operand.get().getType()).hasStaticShape() ||
          elements.array.getDefiningOp<kernel::StackOp>());
}

} // namespace

void Flattener::enter(Block *block) {
  b.setInsertionPointToEnd(block);
  held.clear();
}

void Flattener::leave(Operation *op) {
  b.setInsertionPointAfter(op);
  held.clear();
}

/// A new home is made before the op `before`, or else here.
Flattener::Values Flattener::chooseHomes(MutableArrayRef<OpOperand> operands, Operation *before) {
  OpBuilder::InsertionGuard guard(b);
  if (before)
    b.setInsertionPoint(before);
  return llvm::map_to_vector(operands, [&](OpOperand &operand) -> Value {
    auto type = dyn_cast<RankedTensorType>(operand.get().getType());
    if (!type)
      return nullptr;
    Elements elements = elementsOf(operand.get());
    return canBecomeHome(elements, operand, before) ? elements.array : createArray(type);
  });
}

Flattener::Values Flattener::handOn(ValueRange originals, ArrayRef<Value> homes) {
  Values handed;
  std::vector<std::pair<Elements, Value>> moves;
  for (auto [original, home] : llvm::zip_equal(originals, homes)) {
    if (!home) {
      handed.push_back(scalar(original));
      continue;
    }
    Elements elements = elementsOf(original);
    for (auto [size, fixed] :
         llvm::zip(elements.sizes, cast<TensorType>(original.getType()).getShape()))
      if (ShapedType::isDynamic(fixed))
        handed.push_back(emit(size));
    // Two tensors may be about to change places.
    if (elements.array != home)
      moves.push_back({elements.array && llvm::is_contained(homes, elements.array)
                           ? duplicate(elements)
                           : elements,
                       home});
  }
  for (const auto &[elements, home] : moves)
    copy(elements, layOut(home, elements.sizes));
  return handed;
}

void Flattener::receive(ValueRange originals, ArrayRef<Value> homes, ValueRange values) {
  auto next = values.begin();
  for (auto [original, home] : llvm::zip_equal(originals, homes)) {
    if (!home) {
      mapping.map(original, *next++);
      continue;
    }
    Shape sizes;
    for (int64_t size : cast<TensorType>(original.getType()).getShape())
      sizes.push_back(ShapedType::isDynamic(size) ? Size(*next++) : Size(size));
    tensors[original] = denseElements(home, sizes);
  }
}

void Flattener::emitIf(scf::IfOp op) {
  auto branch =
      scf::IfOp::create(b, handedTypes(op.getResultTypes()), scalar(op.getCondition()),
                        /*addThenBlock=*/true, /*addElseBlock=*/op.elseBlock() != nullptr);
  auto sides = llvm::zip(op->getRegions(), branch->getRegions());
  for (auto [from, to] : sides) {
    if (from.empty())
      continue;
    enter(&to.front());
    emitOps(from.front());
  }
  // A tensor that both sides update in place stays where it is.
  b.setInsertionPoint(branch);
  Values homes(op.getNumResults());
  for (auto [number, home] : llvm::enumerate(homes)) {
    auto type = dyn_cast<RankedTensorType>(op.getType(number));
    if (!type)
      continue;
    OpOperand &first = op.thenYield()->getOpOperand(number),
              &second = op.elseYield()->getOpOperand(number);
    Elements then = elementsOf(first.get()), otherwise = elementsOf(second.get());
    bool stays = then.array == otherwise.array && canBecomeHome(then, first, branch) &&
                 canBecomeHome(otherwise, second, branch);
    home = stays ? then.array : createArray(type);
  }
  for (auto [from, to] : sides) {
    if (from.empty())
      continue;
    enter(&to.front());
    scf::YieldOp::create(b, handOn(from.front().getTerminator()->getOperands(), homes));
  }
  leave(branch);
  receive(op.getResults(), homes, branch.getResults());
}

void Flattener::emitFor(scf::ForOp op) {
  Values homes = chooseHomes(op.getInitsMutable(), nullptr);
  Values bounds = scalars(op->getOperands().take_front(3)), inits = handOn(op.getInits(), homes);
  auto inner = scf::ForOp::create(
      b, bounds[0], bounds[1], bounds[2], inits, [](OpBuilder &, Location, Value, ValueRange) {},
      op.getUnsignedCmp());
  enter(inner.getBody());
  mapping.map(op.getInductionVar(), inner.getInductionVar());
  receive(op.getRegionIterArgs(), homes, inner.getRegionIterArgs());
  emitOps(*op.getBody());
  scf::YieldOp::create(b, handOn(op.getYieldedValues(), homes));
  leave(inner);
  receive(op.getResults(), homes, inner.getResults());
}

void Flattener::emitWhile(scf::WhileOp op) {
  Values homes = chooseHomes(op.getInitsMutable(), nullptr);
  Values inits = handOn(op.getInits(), homes);
  auto inner = scf::WhileOp::create(b, handedTypes(op.getResultTypes()), inits, nullptr, nullptr);
  enter(inner.getBeforeBody());
  receive(op.getBeforeArguments(), homes, inner.getBeforeArguments());
  emitOps(*op.getBeforeBody());
  scf::ConditionOp test = op.getConditionOp();
  Values resultHomes = chooseHomes(test->getOpOperands().drop_front(), inner);
  Values passed = handOn(test.getArgs(), resultHomes);
  scf::ConditionOp::create(b, scalar(test.getCondition()), passed);
  enter(inner.getAfterBody());
  receive(op.getAfterArguments(), resultHomes, inner.getAfterArguments());
  emitOps(*op.getAfterBody());
  scf::YieldOp::create(b, handOn(op.getYieldOp().getOperands(), homes));
  leave(inner);
  receive(op.getResults(), resultHomes, inner.getResults());
}

/// The lanes are taken, so its iterations run in turn.
void Flattener::emitInnerForall(scf::ForallOp op) {
  for (auto [output, shared, result] :
       llvm::zip(op.getOutputsMutable(), op.getRegionIterArgs(), op.getResults())) {
    Elements elements = own(output);
    tensors[shared] = elements;
    tensors[result] = elements;
  }
  Shape lower = indices(op.getMixedLowerBound()), steps = indices(op.getMixedStep()), counts;
  for (auto [from, to, step] : llvm::zip(lower, indices(op.getMixedUpperBound()), steps))
    counts.push_back(Size::parse(Index(b, emit(to - from)).max(0).ceilDiv(emit(step))));
  forEach(counts, INT16_MAX, [&](ArrayRef<Size> numbers) {
    for (auto [counter, from, number, step] :
         llvm::zip(op.getInductionVars(), lower, numbers, steps))
      counters[counter] = from + number * step;
    emitOps(*op.getBody());
    for (Operation &nested : op.getTerminator().getYieldingOps()) {
      auto insert = cast<tensor::ParallelInsertSliceOp>(nested);
      copy(elementsOf(insert.getSource()),
           sliceOf(elementsOf(insert.getDest()), insert, insert.getDroppedDims()));
    }
  });
}

} // namespace mlir::ad::codegen
