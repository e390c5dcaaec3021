#include "Bufferize.h"

#include "AD/Builders/Scatter.h"
#include "AD/IR/ADOps.h"
#include "AD/Upstream/OneShot.h"
#include "Fusion/Shapes.h"
#include "IR/KernelOps.h"
#include "UpdateChains.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::ad::codegen {
namespace {

/// Each use gets a buffer of its own, as late as possible.
void allocateForEachUse(tensor::EmptyOp empty) {
  for (OpOperand &use : llvm::make_early_inc_range(empty->getUses())) {
    Operation *user = use.getOwner();
    OpBuilder builder(isa<scf::InParallelOp>(user->getParentOp()) ? user->getParentOp() : user);
    use.set(bufferization::AllocTensorOp::create(builder, empty.getLoc(), empty.getType(),
                                                 empty.getDynamicSizes()));
  }
  empty.erase();
}

/// Kernels, routines and the host take dense arrays only.
void makeOperandsDense(Operation *op) {
  for (OpOperand &operand : op->getOpOperands()) {
    Value strided = operand.get();
    if (isDense(strided))
      continue;
    OpBuilder builder(op);
    operand.set(createDenseCopy(builder, op->getLoc(), strided));
    builder.setInsertionPointAfter(op);
    if (auto update = dyn_cast<DestinationStyleOpInterface>(op); update && update.isDpsInit(&operand))
      (void)copyBuffer(builder, op->getLoc(), operand.get(), strided);
  }
}

/// A buffer that a loop or a branch only passes through is then plainly the same one.
void dropPassedBuffers(ModuleOp module) {
  SmallVector<Operation *> ops;
  module.walk([&](RegionBranchOpInterface op) {
    if (llvm::any_of(op->getResultTypes(), llvm::IsaPred<MemRefType>))
      ops.push_back(op);
  });
  if (ops.empty())
    return;
  RewritePatternSet patterns(module.getContext());
  scf::ForOp::getCanonicalizationPatterns(patterns, module.getContext());
  scf::IfOp::getCanonicalizationPatterns(patterns, module.getContext());
  (void)applyOpPatternsGreedily(
      ops, std::move(patterns),
      GreedyRewriteConfig().setStrictness(GreedyRewriteStrictness::ExistingAndNewOps));
}

} // namespace

LogicalResult bufferize(ModuleOp module) {
  module.walk([](Operation *op) {
    if (isa<ScatterAddOp, ScatterOp>(op))
      lowerToLoops(op, checkPosition);
  });
  module.walk([](BarrierOp barrier) {
    barrier.replaceAllUsesWith(barrier.getInput());
    barrier.erase();
  });
  module.walk(allocateForEachUse);
  for (auto function : module.getOps<func::FuncOp>())
    for (auto [position, type] : llvm::enumerate(function.getArgumentTypes()))
      if (isa<TensorType>(type) && !function.isPrivate())
        function.setArgAttr(position, bufferization::BufferizationDialect::kWritableAttrName,
                            BoolAttr::get(module.getContext(), false));

  bufferization::OneShotBufferizationOptions options;
  options.bufferizeFunctionBoundaries = true;
  options.allowReturnAllocsFromLoops = true;
  options.setFunctionBoundaryTypeConversion(bufferization::LayoutMapOption::IdentityLayoutMap);
  options.memCpyFn = copyBuffer;
  UpdateChains chains(module);
  if (failed(bufferizeSoundly(module, options)))
    return failure();
  chains.connect();

  IRRewriter rewriter(module.getContext());
  WalkResult result = module.walk([&](Operation *op) -> WalkResult {
    if (isKernel(op) || isa<kernel::HostCallOp, kernel::RoutineOp, kernel::LoadOp, kernel::StoreOp>(op))
      makeOperandsDense(op);
    if (auto forall = dyn_cast<scf::ForallOp>(op))
      return scf::forallToForLoop(rewriter, forall);
    if (auto moved = dyn_cast<memref::CopyOp>(op)) {
      rewriter.setInsertionPoint(op);
      if (moved.getSource() != moved.getTarget())
        (void)copyBuffer(rewriter, op->getLoc(), moved.getSource(), moved.getTarget());
      op->erase();
    }
    return WalkResult::advance();
  });
  dropPassedBuffers(module);
  return failure(result.wasInterrupted());
}

} // namespace mlir::ad::codegen
