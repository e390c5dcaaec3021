// A compiler with a dialect of its own, which joins differentiation by attaching rules to it.

#include "Dialect.h"

#include "AD/Transforms/Passes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

namespace toy {

static void lowerLoop(IRRewriter &rewriter, RepeatOp op) {
  Value zero = arith::ConstantIndexOp::create(rewriter, op.getLoc(), 0);
  Value one = arith::ConstantIndexOp::create(rewriter, op.getLoc(), 1);
  auto loop = scf::ForOp::create(rewriter, op.getLoc(), zero, op.getCount(), one, op.getInits());
  loop.getRegion().takeBody(op.getRegion());
  rewriter.replaceOp(op, loop);
}

/// A pair becomes a tensor.
struct LowerPass : PassWrapper<LowerPass, OperationPass<ModuleOp>> {
  StringRef getArgument() const override { return "toy-to-arith"; }
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<arith::ArithDialect, scf::SCFDialect>();
  }
  void runOnOperation() override {
    AttrTypeReplacer replacer;
    replacer.addReplacement([&](PairType) { return PairType::getTensorType(&getContext()); });
    replacer.recursivelyReplaceElementsIn(getOperation(), /*replaceAttrs=*/true,
                                          /*replaceLocs=*/false, /*replaceTypes=*/true);
    IRRewriter rewriter(&getContext());
    getOperation().walk([&](Operation *op) {
      rewriter.setInsertionPoint(op);
      ValueRange operands = op->getOperands();
      if (isa<SquareOp, MulOp>(op))
        rewriter.replaceOpWithNewOp<arith::MulFOp>(op, operands.front(), operands.back());
      else if (isa<DoubleOp, AddOp>(op))
        rewriter.replaceOpWithNewOp<arith::AddFOp>(op, operands.front(), operands.back());
      else if (isa<PackOp, UnpackOp>(op))
        rewriter.replaceOp(op, operands);
      else if (isa<YieldOp>(op))
        rewriter.replaceOpWithNewOp<scf::YieldOp>(op, operands);
      else if (auto loop = dyn_cast<RepeatOp>(op))
        lowerLoop(rewriter, loop);
    });
  }
};

} // namespace toy

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  registry.insert<toy::ToyDialect>();
  registry.addExtension(toy::attachRules);
  mlir::ad::registerDifferentiation(registry);
  mlir::ad::registerDifferentiationPasses();
  mlir::PassRegistration<toy::LowerPass>();
  return mlir::asMainReturnCode(mlir::MlirOptMain(argc, argv, "A toy compiler\n", registry));
}
