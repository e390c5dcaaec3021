// C kernels scale inside the sum, as in `c += alpha * a * b`. That is no matrix product until
// `alpha * a` has been computed apart, and its derivative by `alpha` would be a third one.

#include "AD/Import/Raise.h"

#include "AD/Builders/Values.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::ad;

/// The input of which `factor` is a multiple, if the op needs it for nothing else and reads each of
/// its elements many times.
static OpOperand *findScaledInput(linalg::GenericOp op, arith::MulFOp factor) {
  for (unsigned side : {0, 1}) {
    auto element = dyn_cast<BlockArgument>(factor.getOperand(side));
    if (!element || element.getOwner() != op.getBody() || !element.hasOneUse() ||
        factor.getOperand(1 - side).getParentBlock() == op.getBody())
      continue;
    OpOperand *input = op.getMatchingOpOperand(element);
    if (op.isDpsInput(input) && isa<RankedTensorType>(input->get().getType()) &&
        op.getMatchingIndexingMap(input).getNumResults() < op.getNumLoops())
      return input;
  }
  return nullptr;
}

void ad::separateFactors(func::FuncOp function) {
  function.walk([](linalg::GenericOp op) {
    if (op.getNumReductionLoops() == 0)
      return;
    for (auto factor : llvm::make_early_inc_range(op.getBody()->getOps<arith::MulFOp>())) {
      OpOperand *input = findScaledInput(op, factor);
      if (!input)
        continue;
      Value element = op.getMatchingBlockArgument(input), tensor = input->get();
      ImplicitLocOpBuilder b(factor.getLoc(), op);
      input->set(mapElements(b, tensor, tensor.getType(), [&](ValueRange elements) {
        IRMapping mapping;
        mapping.map(element, elements[0]);
        return SmallVector<Value>(b.clone(*factor, mapping)->getResults());
      })[0]);
      factor.replaceAllUsesWith(element);
      factor.erase();
    }
  });
}
