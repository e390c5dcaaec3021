#include "Flatten/Ownership.h"

#include "AD/IR/ADOps.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::ad::codegen {
namespace {

bool isBranch(Operation *op) { return isa<scf::IfOp, scf::IndexSwitchOp>(op); }

/// True if `other` has ended when `op` begins, or is on another side of a branch.
bool isOutOfTheWay(Operation *other, Operation *op) {
  for (;; op = op->getParentOp()) {
    Operation *beside = op->getBlock()->findAncestorOpInBlock(*other);
    if (beside)
      return beside != op && beside->isBeforeInBlock(op);
    if (op->getParentOp()->isProperAncestor(other))
      return isBranch(op->getParentOp());
  }
}

bool hasOnlyEarlierUses(Value tensor, OpOperand &last) {
  return llvm::all_of(tensor.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (&use == &last || isa<tensor::DimOp>(user))
      return true;
    return isReshape(user) && use.getOperandNumber() == 0
               ? hasOnlyEarlierUses(user->getResult(0), last)
               : isOutOfTheWay(user, last.getOwner());
  });
}

} // namespace

bool isReshape(Operation *op) {
  return isa_and_present<tensor::CastOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
                         tensor::ReshapeOp, BarrierOp>(op);
}

bool isLastUse(OpOperand &operand) {
  Value tensor = operand.get();
  while (isReshape(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  // What the iterations of a parallel loop share is also its result.
  if (isa<BlockArgument>(tensor) && isa<scf::ForallOp>(tensor.getParentBlock()->getParentOp()))
    return false;
  // Any other region between the two may run again.
  for (Operation *op = operand.getOwner(); op->getBlock() != tensor.getParentBlock();
       op = op->getParentOp())
    if (!isBranch(op->getParentOp()))
      return false;
  return hasOnlyEarlierUses(tensor, operand);
}

} // namespace mlir::ad::codegen
