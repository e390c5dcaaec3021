// Turns a `select` in a loop into a branch, where that is faster. Special functions select among
// formulas for several ranges, and most data lies in one of them.

#include "Lower/Arithmetic.h"

#include "AD/Builders/Inline.h"
#include "Emit/Lanes.h"
#include "Model/Schedule.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

namespace mlir::ad::codegen {
namespace {

/// A branch that is mispredicted half the time costs about this much, and overlaps with nothing.
constexpr double cyclesWorthSkipping = 40;

bool isMovable(Operation *op) {
  return (isNestArithmetic(op) && !dividesIntegers(op->getName())) || isa<vector::BroadcastOp>(op);
}

/// The ops of its block that only `use` needs, last first.
SmallVector<Operation *> findExclusiveOps(OpOperand &use) {
  Block *block = use.getOwner()->getBlock();
  DenseMap<Operation *, unsigned> otherUses;
  SmallVector<Operation *> ops;
  auto dropUse = [&](Value value) {
    Operation *op = value.getDefiningOp();
    if (!op || op->getBlock() != block || !isMovable(op))
      return;
    auto [entry, isNew] = otherUses.try_emplace(op);
    if (isNew)
      entry->second = value.getNumUses();
    if (--entry->second == 0)
      ops.push_back(op);
  };
  dropUse(use.get());
  for (size_t next = 0; next < ops.size(); ++next)
    llvm::for_each(ops[next]->getOperands(), dropUse);
  return ops;
}

void skipSide(Code &code, arith::SelectOp select, OpOperand &side) {
  SmallVector<Operation *> ops = findExclusiveOps(side);
  double cycles = 0;
  for (Operation *op : ops)
    cycles += cyclesOf(op);
  if (cycles < cyclesWorthSkipping)
    return;
  code.setInsertionPoint(select);
  code.setLoc(select.getLoc());
  Value takesOther = select.getCondition();
  if (&side == &select.getTrueValueMutable())
    takesOther = code.make<arith::XOrIOp>(takesOther, code.integer(takesOther.getType(), 1));
  side.set(code.choose(
      allLanes(code, takesOther),
      [&] { return Code::Values{code.constant(code.getZeroAttr(select.getType()))}; },
      [&] {
        for (Operation *op : llvm::reverse(ops))
          op->moveBefore(code.getBlock(), code.getInsertionPoint());
        return Code::Values{side.get()};
      })[0]);
}

/// Upstream takes out of a branch each result that it only passes on. The next step of a loop would
/// then wait for the condition, which the processor has guessed anyway.
void absorbSelects(scf::IfOp branch) {
  auto comesAfter = [&](Operation *user) {
    return branch->isBeforeInBlock(branch->getBlock()->findAncestorOpInBlock(*user));
  };
  SmallVector<arith::SelectOp> selects;
  for (Operation *op = branch->getPrevNode(); op; op = op->getPrevNode()) {
    auto select = dyn_cast<arith::SelectOp>(op);
    if (!select || select.getCondition() != branch.getCondition())
      break;
    if (llvm::all_of(select->getUsers(), comesAfter))
      selects.push_back(select);
  }
  if (selects.empty() || !branch.elseBlock())
    return;
  for (arith::SelectOp select : selects) {
    branch.thenYield().getResultsMutable().append(select.getTrueValue());
    branch.elseYield().getResultsMutable().append(select.getFalseValue());
  }
  OpBuilder builder(branch);
  auto wider = scf::IfOp::create(builder, branch.getLoc(), branch.thenYield().getOperandTypes(),
                                 branch.getCondition());
  wider.getThenRegion().takeBody(branch.getThenRegion());
  wider.getElseRegion().takeBody(branch.getElseRegion());
  for (auto [select, result] : llvm::zip(selects, wider.getResults().take_back(selects.size())))
    replaceOp(select, result);
  replaceOp(branch, wider.getResults().drop_back(selects.size()));
}

} // namespace

void skipUnusedSides(func::FuncOp function) {
  if (function->hasAttr(briefAttrName))
    return;
  SmallVector<scf::IfOp> branches;
  function.walk([&](scf::IfOp branch) {
    if (branch->getParentOfType<LoopLikeOpInterface>())
      branches.push_back(branch);
  });
  llvm::for_each(branches, absorbSelects);
  SmallVector<arith::SelectOp> selects;
  function.walk([&](arith::SelectOp select) {
    if (isa<FloatType>(getElementTypeOrSelf(select.getType())) &&
        select->getParentOfType<LoopLikeOpInterface>())
      selects.push_back(select);
  });
  // Outer ones first, since a branch is not moved.
  Code code(function);
  for (arith::SelectOp select : llvm::reverse(selects)) {
    skipSide(code, select, select.getTrueValueMutable());
    skipSide(code, select, select.getFalseValueMutable());
  }
}

} // namespace mlir::ad::codegen
