#include "AD/Algorithms/Invariants.h"

#include "AD/IR/ADOps.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::ad;

/// Whether the op may run although the loop has no step: it reads at no computed position, and has
/// no sizes that could disagree.
static bool cannotFail(Operation *op) {
  if (!isMemoryEffectFree(op))
    return false;
  auto hasStaticShape = [](Type type) {
    return !isa<ShapedType>(type) || cast<ShapedType>(type).hasStaticShape();
  };
  WalkResult walked = op->walk([&](Operation *nested) -> WalkResult {
    auto isComputedIndex = [](Value x) { return x.getType().isIndex() && !getConstantIntValue(x); };
    bool movesElements = isa<tensor::TensorDialect>(nested->getDialect());
    return success(llvm::all_of(nested->getOperandTypes(), hasStaticShape) &&
                   (isa<linalg::LinalgOp>(nested) || isSpeculatable(nested)) &&
                   !(movesElements && llvm::any_of(nested->getOperands(), isComputedIndex)));
  });
  return !walked.wasInterrupted();
}

/// Returns whether the op has left the loop that holds it directly.
static bool hoistOnce(Operation *op) {
  auto loop = dyn_cast<LoopLikeOpInterface>(op->getParentOp());
  if (!loop)
    return false;
  SetVector<Operation *> needed;
  needed.insert(op);
  for (size_t next = 0; next < needed.size(); ++next) {
    Operation *user = needed[next];
    if (!cannotFail(user))
      return false;
    SetVector<Value> inputs(user->operand_begin(), user->operand_end());
    getUsedValuesDefinedAbove(user->getRegions(), inputs);
    for (Value input : inputs) {
      if (loop.isDefinedOutsideOfLoop(input))
        continue;
      if (!input.getDefiningOp())
        return false;
      needed.insert(input.getDefiningOp());
    }
  }
  for (Operation *moved : topologicalSort(needed))
    loop.moveOutOfLoop(moved);
  return true;
}

void ad::hoistFactorizations(Operation *root) {
  SmallVector<Operation *> ops;
  root->walk([&](Operation *op) {
    if (isa<CholeskyOp, LuOp, QrOp, EighOp, SvdOp>(op))
      ops.push_back(op);
  });
  for (Operation *op : ops)
    while (hoistOnce(op))
      continue;
}
