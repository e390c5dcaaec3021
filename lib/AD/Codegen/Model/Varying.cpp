#include "Model/Varying.h"

#include "IR/KernelOps.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::ad::codegen {

Varying::Varying(Block &body, ValueRange counters) {
  values.insert_range(counters);
  for (size_t before = 0; before != values.size();) {
    before = values.size();
    body.walk<WalkOrder::PreOrder>([&](Operation *op) { visit(op); });
  }
}

bool Varying::diverges(Operation *op) const {
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return any(loop.getConditionOp().getCondition());
  return any(op->getOperands().take_front(isa<scf::ForOp>(op) ? 3 : 1));
}

void Varying::pass(ValueRange from, ValueRange to) {
  for (auto [source, target] : llvm::zip_equal(from, to))
    if (values.contains(source))
      values.insert(target);
}

void Varying::visit(Operation *op) {
  bool varies = false;
  if (auto loop = dyn_cast<scf::ForOp>(op)) {
    if (any({loop.getLowerBound(), loop.getStep()}))
      values.insert(loop.getInductionVar());
    pass(loop.getInitArgs(), loop.getRegionIterArgs());
    pass(loop.getYieldedValues(), loop.getRegionIterArgs());
    pass(loop.getRegionIterArgs(), loop.getResults());
    varies = diverges(op);
  } else if (auto uncounted = dyn_cast<scf::WhileOp>(op)) {
    pass(uncounted.getInits(), uncounted.getBeforeArguments());
    pass(uncounted.getYieldOp().getOperands(), uncounted.getBeforeArguments());
    pass(uncounted.getConditionOp().getArgs(), uncounted.getAfterArguments());
    pass(uncounted.getAfterArguments(), uncounted.getResults());
    varies = diverges(op);
  } else if (isa<scf::IfOp, scf::IndexSwitchOp>(op)) {
    for (Region &side : op->getRegions())
      if (!side.empty())
        pass(side.front().getTerminator()->getOperands(), op->getResults());
    varies = diverges(op);
  } else if (!isa<kernel::GreatestOp>(op)) {
    varies = isa<memref::AllocaOp, kernel::StackOp>(op) || any(op->getOperands());
  }
  if (varies)
    values.insert_range(op->getResults());
}

} // namespace mlir::ad::codegen
