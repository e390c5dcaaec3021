#include "AD/Rules/LinalgOutputs.h"

#include "AD/Analysis/Structured.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::ad;

/// The values of the body that depend on what an earlier iteration wrote.
static DenseSet<Value> findRunningValues(linalg::LinalgOp op) {
  DenseSet<Value> running;
  for (OpOperand &init : op.getDpsInitsMutable())
    if (!writesEachElementOnce(op, &init))
      running.insert(op.getMatchingBlockArgument(&init));
  for (Operation &nested : *op.getBlock()) {
    WalkResult found = nested.walk([&](Operation *user) {
      return llvm::any_of(user->getOperands(), [&](Value value) { return running.contains(value); })
                 ? WalkResult::interrupt()
                 : WalkResult::advance();
    });
    if (found.wasInterrupted())
      running.insert_range(nested.getResults());
  }
  return running;
}

/// Whether the op gives a sum plus terms, given the values that are such sums.
static bool extendsSum(Operation *op, const DenseSet<Value> &sums, const DenseSet<Value> &running) {
  auto isSum = [&](unsigned i) { return sums.contains(op->getOperand(i)); };
  auto isTerm = [&](unsigned i) { return !running.contains(op->getOperand(i)); };
  if (isa<arith::AddFOp, complex::AddOp>(op))
    return (isSum(0) && isTerm(1)) || (isTerm(0) && isSum(1));
  if (isa<arith::SubFOp, complex::SubOp>(op))
    return isSum(0) && isTerm(1);
  if (isa<math::FmaOp>(op))
    return isTerm(0) && isTerm(1) && isSum(2);
  if (isa<arith::SelectOp>(op))
    return isTerm(0) && isSum(1) && isSum(2);
  return isa<arith::ExtFOp, arith::TruncFOp>(op) && isSum(0);
}

static Combiner classify(linalg::LinalgOp op, OpOperand *init, Value own, Value yielded) {
  DenseSet<Value> running = findRunningValues(op);
  if (writesEachElementOnce(op, init))
    return running.contains(yielded) ? Combiner::General : Combiner::None;
  DenseSet<Value> sums{own};
  for (Operation &nested : *op.getBlock())
    if (extendsSum(&nested, sums, running))
      sums.insert(nested.getResult(0));
  if (sums.contains(yielded))
    return Combiner::Sum;
  Operation *last = yielded.getDefiningOp();
  if (isa_and_present<arith::MaximumFOp, arith::MinimumFOp, arith::MaxNumFOp, arith::MinNumFOp>(
          last))
    for (unsigned side : {0, 1})
      if (last->getOperand(side) == own && !running.contains(last->getOperand(1 - side)))
        return Combiner::Extremum;
  return Combiner::General;
}

Output::Output(linalg::LinalgOp op, unsigned position) {
  OpOperand *operand = op.getDpsInitOperand(position);
  init = operand->get();
  result = op->getResult(position);
  running = op.getMatchingBlockArgument(operand);
  yielded = op.getBlock()->back().getOperand(position);
  map = op.getMatchingIndexingMap(operand);
  combiner = classify(op, operand, running, yielded);
}

Value ad::getCandidate(const Output &output) {
  Operation *extremum = output.yielded.getDefiningOp();
  return extremum->getOperand(extremum->getOperand(0) == output.running ? 1 : 0);
}
