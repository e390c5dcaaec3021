#include "AD/Tape/Residuals.h"

#include "AD/Builders/Values.h"
#include "AD/IR/ADOps.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::ad;

/// Whether the op's operands are never larger than its result.
static bool isFill(Operation *op) {
  return op->hasTrait<OpTrait::ConstantLike>() || isa<tensor::EmptyOp, tensor::SplatOp>(op) ||
         (isa<linalg::FillOp>(op) && op->getOperand(1).getDefiningOp<tensor::EmptyOp>());
}

/// Whether running the op costs about as much as storing and loading its result.
static bool isCheap(Operation *op) {
  if (auto structured = dyn_cast<linalg::LinalgOp>(op);
      structured && structured.getNumReductionLoops())
    return false;
  // An update in place would have to copy its destination.
  if (isa<tensor::InsertOp, tensor::InsertSliceOp, arith::RemFOp>(op))
    return false;
  if (!isa_and_present<arith::ArithDialect, tensor::TensorDialect, vector::VectorDialect>(
          op->getDialect()) &&
      !isa<linalg::LinalgOp, linalg::IndexOp, linalg::YieldOp, affine::AffineApplyOp,
           affine::AffineMinOp, affine::AffineMaxOp, math::AbsFOp, math::FmaOp, math::CopySignOp,
           complex::CreateOp, complex::ReOp, complex::ImOp, ScaleOp, SignOp, StopGradientOp>(op))
    return false;
  return llvm::all_of(op->getRegions(), [](Region &region) {
    return llvm::all_of(region.getOps(), [](Operation &nested) { return isCheap(&nested); });
  });
}

/// Whether the op reads part of an outside tensor that an enclosing loop would then save whole.
static bool readsPartOfVaryingTensor(Operation *op, Block &primal) {
  return op
      ->walk([&](Operation *nested) {
        if (!isa<tensor::ExtractOp, tensor::ExtractSliceOp>(nested))
          return WalkResult::advance();
        Block *home = nested->getOperand(0).getParentBlock();
        Operation *owner = home->getParentOp();
        bool varies =
            home != &primal && owner &&
            (isa<LoopLikeOpInterface>(owner) || owner->getParentOfType<LoopLikeOpInterface>());
        return varies ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

/// The values of `block` that an op of that block reads.
static SmallVector<Value> getInputs(Operation *op, Block &block) {
  SmallVector<Value> inputs;
  op->walk([&](Operation *nested) {
    for (Value operand : nested->getOperands())
      if (operand.getParentBlock() == &block)
        inputs.push_back(operand);
  });
  return inputs;
}

static bool hasStaticSize(Value value) {
  auto shaped = dyn_cast<ShapedType>(value.getType());
  return !shaped || shaped.hasStaticShape();
}

/// A value of dynamic size counts as one element.
static double countStaticElements(ArrayRef<Value> values) {
  double count = 0;
  for (Value value : values) {
    auto shaped = dyn_cast<ShapedType>(value.getType());
    count += shaped && shaped.hasStaticShape() ? shaped.getNumElements() : 1;
  }
  return count;
}

Residuals::Residuals(Block &primal, Block &linear, Scope scope, Value given) : given(given) {
  linear.walk([&](Operation *op) {
    for (OpOperand &use : op->getOpOperands())
      if (use.get().getParentBlock() == &primal)
        uses.push_back(&use);
  });
  plan = makePlan(primal, scope, /*offersCarries=*/false);
  // A step that is cheap from its carries, as a Runge-Kutta step is, is faster to repeat than its
  // large values are to stack.
  constexpr double leastSaving = 4096;
  double before = countStaticElements(plan.saved);
  if (scope == Scope::Loop && before >= leastSaving) {
    Plan fromCarries = makePlan(primal, scope, /*offersCarries=*/true);
    double after = countStaticElements(fromCarries.saved);
    if (2 * after <= before && after + leastSaving <= before)
      plan = std::move(fromCarries);
  }
  for (Value value : plan.saved) {
    ImplicitLocOpBuilder builder(value.getLoc(), value.getContext());
    builder.setInsertionPointAfterValue(value);
    stored.push_back(scope == Scope::Function ? value : toStorage(builder, value));
  }
}

Residuals::Plan Residuals::makePlan(Block &primal, Scope scope, bool offersCarries) const {
  DenseSet<Value> needed;
  for (OpOperand *use : uses)
    needed.insert(use->get());

  DenseSet<Operation *> recomputable, invariant;
  for (Operation &op : primal) {
    if (isFill(&op) && scope == Scope::Function)
      recomputable.insert(&op);
    if (scope == Scope::Function || op.getNumResults() == 0 || !isMemoryEffectFree(&op) ||
        readsPartOfVaryingTensor(&op, primal))
      continue;
    SmallVector<Value> inputs = getInputs(&op, primal);
    bool isInvariant = scope == Scope::Loop && llvm::all_of(inputs, [&](Value input) {
                         return invariant.contains(input.getDefiningOp());
                       });
    auto isAtHand = [&](Value input) {
      return input == given || needed.contains(input) ||
             recomputable.contains(input.getDefiningOp()) ||
             (offersCarries && isa<BlockArgument>(input) && hasStaticSize(input));
    };
    if (isInvariant)
      invariant.insert(&op);
    if (isInvariant || isFill(&op) || (isCheap(&op) && llvm::all_of(inputs, isAtHand)))
      recomputable.insert(&op);
  }

  SmallVector<Value> saved;
  SmallVector<Operation *> recomputed;
  auto isNeeded = [&](Value value) { return value != given && needed.contains(value); };
  for (Operation &op : llvm::reverse(primal)) {
    if (llvm::none_of(op.getResults(), isNeeded))
      continue;
    if (recomputable.contains(&op)) {
      recomputed.push_back(&op);
      needed.insert_range(getInputs(&op, primal));
    } else {
      llvm::append_range(saved, llvm::make_filter_range(llvm::reverse(op.getResults()), isNeeded));
    }
  }
  llvm::append_range(saved,
                     llvm::make_filter_range(llvm::reverse(primal.getArguments()), isNeeded));
  std::reverse(saved.begin(), saved.end());
  return {saved, recomputed};
}

void Residuals::restore(OpBuilder &builder, ValueRange restored, Value givenValue) {
  IRMapping mapping;
  for (auto [value, copy] : llvm::zip_equal(plan.saved, restored)) {
    ImplicitLocOpBuilder located(value.getLoc(), builder);
    bool isAsItWas = copy.getType() == value.getType();
    mapping.map(value, isAsItWas ? copy : fromStorage(located, copy, value.getType()));
  }
  if (given)
    mapping.map(given, givenValue);
  for (Operation *op : llvm::reverse(plan.recomputed))
    builder.clone(*op, mapping);
  for (OpOperand *use : uses)
    use->set(mapping.lookup(use->get()));
}
