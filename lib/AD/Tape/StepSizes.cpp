#include "AD/Tape/StepSizes.h"

#include "AD/Analysis/Shapes.h"
#include "AD/Builders/Sizes.h"
#include "AD/IR/ADOps.h"
#include "AD/Upstream/Speculation.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ad;

static void hoistOutOfLoops(Operation *op) {
  while (isa<scf::ForOp, scf::WhileOp>(op->getParentOp())) {
    Operation *loop = op->getParentOp();
    if (llvm::any_of(op->getOperands(), [&](Value operand) {
          return loop->isAncestor(operand.getParentRegion()->getParentOp());
        }))
      return;
    op->moveBefore(loop);
  }
}

void ad::resolveSizes(Operation *root) {
  SmallVector<Operation *> indices;
  root->walk([&](Operation *op) {
    if (op->getNumResults() == 1 && op->getResult(0).getType().isIntOrIndex() &&
        !op->getNumRegions())
      indices.push_back(op);
  });
  for (Operation *op : indices) {
    SizeSource source = getSizeSource(op->getResult(0));
    if (source.tensor) {
      ImplicitLocOpBuilder builder(op->getLoc(), op);
      Index size(builder, getSize(builder, source.tensor, source.dim));
      op->getResult(0).replaceAllUsesWith(size.getValue());
      op->erase();
    } else if (isSafeToSpeculate(op) && llvm::none_of(op->getOperandTypes(), isDifferentiable) &&
               !isa<tensor::ExtractOp>(op)) {
      hoistOutOfLoops(op);
    }
  }
}
