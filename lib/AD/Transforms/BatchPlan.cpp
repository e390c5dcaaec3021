#include "AD/Transforms/BatchPlan.h"

#include "AD/Analysis/Parallel.h"
#include "AD/IR/ADOps.h"
#include "AD/Upstream/Speculation.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::ad;

/// As a product of two 16x16 matrices has.
static constexpr double kMostStepsOfSmallOp = 4096;
/// The guess for a loop whose trip count is not known.
static constexpr double kTypicalSteps = 16;
/// On larger tensors, fused kernels and the micro-kernel beat lanes. Measured on Zen 5, with
/// recurrent layers and with stencils.
static constexpr double kMostElementsForLanes = 64;
/// Every factorization of a matrix this small becomes loops.
static constexpr uint64_t kMostRowsForLanes = 8;
/// With more ops, it pays to skip a side that no lane takes.
static constexpr int64_t kMostSelectedOps = 16;
/// A smaller batch leaves most lanes empty.
static constexpr int64_t kLeastBatchForLanes = 4;

static double countElements(Type type) {
  auto shaped = dyn_cast<ShapedType>(type);
  return !shaped ? 1 : shaped.hasStaticShape() ? double(shaped.getNumElements()) : INFINITY;
}

/// How often the op runs its regions, or for an op without any the elements that it computes.
static double countSteps(Operation *op) {
  if (auto structured = dyn_cast<linalg::LinalgOp>(op); structured && !isa<linalg::FillOp>(op)) {
    double steps = 1;
    for (int64_t size : structured.getStaticLoopRanges())
      steps *= ShapedType::isDynamic(size) ? INFINITY : double(std::max<int64_t>(size, 1));
    return steps;
  }
  if (auto loop = dyn_cast<scf::ForOp>(op); loop && loop.getStaticTripCount())
    return loop.getStaticTripCount()->roundToDouble();
  if (auto loop = dyn_cast<scf::ForallOp>(op); loop && countIterations(loop))
    return double(*countIterations(loop));
  if (isa<LoopLikeOpInterface>(op))
    return kTypicalSteps;
  if (isa<ScatterAddOp, ScatterOp>(op))
    return countElements(op->getOperand(0).getType());
  // A factorization of n² elements takes n³ steps.
  if (isAlgorithm(op))
    return std::pow(countElements(op->getOperand(0).getType()), 1.5);
  bool computes = op->hasTrait<OpTrait::Elementwise>() ||
                  isa<tensor::GenerateOp, tensor::PadOp, tensor::ConcatOp>(op);
  return computes ? countElements(op->getResult(0).getType()) : 1;
}

static bool isInLoop(Operation *op) { return op->getParentOfType<LoopLikeOpInterface>(); }

/// False where the back end may need scalar code, or a library.
static bool isPlain(Operation *op) {
  if (isa<FftOp, SortOp>(op))
    return false;
  return llvm::all_of(op->getResultTypes(), [&](Type type) {
    return !isa<VectorType, BaseMemRefType>(type) &&
           getElementTypeOrSelf(type).isIntOrIndexOrFloat() &&
           !(isAlgorithm(op) && cast<ShapedType>(type).getRank() > 1 &&
             llvm::any_of(cast<ShapedType>(type).getShape(),
                          [](int64_t size) { return uint64_t(size) > kMostRowsForLanes; }));
  });
}

bool ad::isCheapToSelect(scf::IfOp branch) {
  auto isNumber = [](Type type) {
    return !isa<ShapedType>(type) ||
           (isa<RankedTensorType>(type) && cast<ShapedType>(type).getRank() == 0);
  };
  int64_t ops = 0;
  WalkResult walked = branch.walk([&](Operation *op) -> WalkResult {
    if (!llvm::all_of(op->getOperandTypes(), isNumber))
      return failure();
    if (op == branch || op->hasTrait<OpTrait::IsTerminator>())
      return success();
    if (op->hasTrait<OpTrait::Elementwise>())
      return success(isSafeToSpeculate(op) && ++ops <= kMostSelectedOps);
    return success(isa<arith::ConstantOp, linalg::LinalgOp, tensor::EmptyOp, tensor::ExtractOp,
                       tensor::FromElementsOp, tensor::SplatOp>(op));
  });
  return branch.getNumResults() > 0 && !walked.wasInterrupted();
}

ElementWork &ElementWork::operator+=(const ElementWork &other) {
  own += other.own;
  shared += other.shared;
  largest = std::max(largest, other.largest);
  isSmall &= other.isSmall;
  isPlain &= other.isPlain;
  hasLoop |= other.hasLoop;
  hasDivergentLoop |= other.hasDivergentLoop;
  return *this;
}

ElementWork BatchPlan::measure(ArrayRef<Operation *> ops, const Reached &batched) {
  ElementWork work;
  for (Operation *op : ops)
    work += measure(op, batched);
  return work;
}

ElementWork BatchPlan::measureCall(Operation *call, func::FuncOp callee, const Reached &batched) {
  if (!callee.getBody().hasOneBlock() || calls.isRecursive(callee))
    return {.isSmall = false};
  Positions positions = getReached(call->getOperands(), batched);
  if (auto known = callees.find({callee, positions}); known != callees.end())
    return known->second;
  ElementWork work = measure(llvm::to_vector(llvm::make_pointer_range(callee.front())),
                             flows.findDependents(callee, positions, Flow::Any));
  return callees[{callee, positions}] = work;
}

ElementWork BatchPlan::measure(Operation *op, const Reached &batched) {
  if (func::FuncOp callee = calls.getCallee(op))
    return measureCall(op, callee, batched);
  ElementWork work;
  for (Region &region : op->getRegions())
    for (Block &block : region)
      work += measure(llvm::to_vector(llvm::make_pointer_range(block)), batched);
  bool isBatched = !getReached(op->getResults(), batched).empty();
  if (op->getNumRegions() == 0 && op->getNumOperands() > 0 && op->getNumResults() > 0)
    (isBatched ? work.own : work.shared) = 1;
  double steps = std::max(countSteps(op), 1.0);
  work.isPlain &= isPlain(op);
  work.isSmall &= calls.getOwnEffects(op) != Effects::Any;
  if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    work.hasLoop |= isBatched;
    work.hasDivergentLoop |= batched.contains(loop.getConditionOp().getCondition());
  } else if (isa<scf::ForOp>(op)) {
    work.hasLoop |= isBatched;
    work.hasDivergentLoop |= !getReached(op->getOperands().take_front(3), batched).empty();
  } else {
    work.isSmall &= steps <= kMostStepsOfSmallOp;
    for (Type type : op->getOperandTypes())
      if (isBatched && steps > 1 && isInLoop(op))
        work.largest = std::max(work.largest, countElements(type));
  }
  steps = std::isinf(steps) ? kMostStepsOfSmallOp : steps;
  work.own *= steps;
  work.shared *= steps;
  return work;
}

bool BatchPlan::prefersLoop(const ElementWork &work, ValueRange inputs,
                            const Reached &batched) const {
  if (!work.isSmall || !work.hasLoop)
    return false;
  // Reverse mode would make the loop sequential.
  std::optional<int64_t> count = ShapedType::isDynamic(size) ? std::nullopt : std::optional(size);
  bool sharesMuch = llvm::any_of(inputs, [&](Value input) {
    double elements = countElements(input.getType());
    return !batched.contains(input) && isDifferentiable(input.getType()) &&
           (std::isinf(elements) || !canSumAfterLoop(count, int64_t(elements)));
  });
  // Lanes repeat the shared work for each group of elements.
  return work.hasDivergentLoop ||
         (work.isPlain && work.largest <= kMostElementsForLanes && !sharesMuch &&
          work.shared <= work.own && count.value_or(INT64_MAX) >= kLeastBatchForLanes);
}
