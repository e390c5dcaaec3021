#include "Steps.h"

#include "AD/IR/ADOps.h"
#include "AD/Support/Aliases.h"
#include "Fusion/Shapes.h"
#include "IR/KernelOps.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotAnalysis.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotModuleBufferize.h"
#include "mlir/Dialect/Bufferization/Transforms/Transforms.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SCF/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::ad::codegen {
namespace {

/// For a scatter that no kernel took.
void scatterByLoops(ScatterAddOp scatter) {
  OpBuilder builder(scatter);
  Location loc = scatter.getLoc();
  auto constants = [&](int64_t value) {
    return SmallVector<Value>(scatter.getUpdates().getType().getRank(),
                              arith::ConstantIndexOp::create(builder, loc, value));
  };
  auto sizesOf = [&](Value tensor) {
    return getValueOrCreateConstantIndexOp(builder, loc,
                                           tensor::getMixedSizes(builder, loc, tensor));
  };
  SmallVector<Value> limits = sizesOf(scatter.getDest());
  scf::LoopNest nest = scf::buildLoopNest(
      builder, loc, constants(0), sizesOf(scatter.getUpdates()), constants(1), scatter.getDest(),
      [&](OpBuilder &inside, Location, ValueRange counters, ValueRange sums) -> scf::ValueVector {
        Block &body = scatter.getPosition().front();
        IRMapping copies;
        copies.map(body.getArguments(), counters);
        for (Operation &op : body.without_terminator())
          inside.clone(op, copies);
        SmallVector<Value> position;
        for (auto [index, limit] : llvm::zip(body.getTerminator()->getOperands(), limits)) {
          position.push_back(copies.lookupOrDefault(index));
          checkIndex(inside, loc, Size(position.back()), Size(limit));
        }
        Value old = tensor::ExtractOp::create(inside, loc, sums[0], position);
        Value update = tensor::ExtractOp::create(inside, loc, scatter.getUpdates(), counters);
        Type type = getElementTypeOrSelf(old);
        StringRef add = isa<ComplexType>(type) ? "complex.add"
                        : isa<FloatType>(type) ? "arith.addf"
                                               : "arith.addi";
        Value sum = inside.create(loc, inside.getStringAttr(add), {old, update}, old.getType())
                        ->getResult(0);
        return {tensor::InsertOp::create(inside, loc, sum, sums[0], position)};
      });
  scatter->replaceAllUsesWith(nest.results);
  scatter.erase();
}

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

/// Upstream takes the size of a result with a map such as `i + j` from the loops, and allocates
/// by it. Behind a cast it asks the tensor.
void hideComputedSizes(linalg::LinalgOp op) {
  for (OpResult result : op->getResults()) {
    if (cast<ShapedType>(result.getType()).hasStaticShape() ||
        op.getIndexingMapMatchingResult(result).isProjectedPermutation())
      continue;
    OpBuilder builder(op);
    builder.setInsertionPointAfter(op);
    auto hidden = tensor::CastOp::create(builder, op.getLoc(), result.getType(), result);
    result.replaceAllUsesExcept(hidden, hidden);
  }
}

bool isDense(Value value) {
  auto type = dyn_cast<MemRefType>(value.getType());
  return !type || type.getLayout().isIdentity();
}

LogicalResult copy(OpBuilder &builder, Location loc, Value from, Value to) {
  if (isDense(from) && isDense(to))
    memref::CopyOp::create(builder, loc, from, to);
  else
    linalg::CopyOp::create(builder, loc, from, to);
  return success();
}

Value createDenseCopy(OpBuilder &builder, Location loc, Value strided) {
  Value dense = memref::AllocOp::create(builder, loc, memref::getMixedSizes(builder, loc, strided),
                                        getElementTypeOrSelf(strided));
  (void)copy(builder, loc, strided, dense);
  return dense;
}

/// Upstream casts a slice to a dense array wherever the strides of both are dynamic.
void makeSourceDense(memref::CastOp cast) {
  OpBuilder builder(cast);
  if (isDense(cast) && !isDense(cast.getSource()))
    cast.getSourceMutable().set(createDenseCopy(builder, cast.getLoc(), cast.getSource()));
}

/// Kernels and the host take dense arrays only.
void makeOperandsDense(DestinationStyleOpInterface op) {
  for (OpOperand &operand : op->getOpOperands()) {
    Value strided = operand.get();
    if (isDense(strided))
      continue;
    OpBuilder builder(op);
    operand.set(createDenseCopy(builder, op.getLoc(), strided));
    builder.setInsertionPointAfter(op);
    if (op.isDpsInit(&operand))
      (void)copy(builder, op.getLoc(), operand.get(), strided);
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

/// Upstream takes the results of a loop or a call for distinct buffers, so a write to one would
/// show in another that the body gave the same buffer.
SmallVector<OpOperand *> findSharedResults(ModuleOp module,
                                           const bufferization::OneShotAnalysisState &state) {
  DenseSet<StringRef> callees;
  module.walk([&](func::CallOp call) { callees.insert(call.getCallee()); });
  SmallVector<OpOperand *> shared;
  module.walk([&](Block *block) {
    auto function = dyn_cast<func::FuncOp>(block->getParentOp());
    if (function ? !callees.contains(function.getName()) : !isa<scf::ForOp>(block->getParentOp()))
      return;
    SmallVector<Value> earlier;
    for (OpOperand &result : block->getTerminator()->getOpOperands()) {
      if (!isa<TensorType>(result.get().getType()))
        continue;
      if (llvm::any_of(earlier, [&](Value other) {
            return state.areAliasingBufferizedValues(other, result.get());
          }))
        shared.push_back(&result);
      else
        earlier.push_back(result.get());
    }
  });
  return shared;
}

LogicalResult runOneShot(ModuleOp module,
                         const bufferization::OneShotBufferizationOptions &options) {
  bufferization::OneShotAnalysisState analysis(module, options);
  if (failed(bufferization::analyzeModuleOp(module, analysis)))
    return failure();
  SmallVector<OpOperand *> shared = findSharedResults(module, analysis);
  bufferization::BufferizationState state;
  if (failed(bufferization::insertTensorCopies(module, analysis, state)))
    return failure();
  for (OpOperand *result : shared) {
    OpBuilder builder(result->getOwner());
    Value tensor = result->get();
    // Upstream may have made a copy already.
    auto allocation = tensor.getDefiningOp<bufferization::AllocTensorOp>();
    if (!allocation || !allocation->hasOneUse())
      result->set(bufferization::AllocTensorOp::create(
          builder, tensor.getLoc(), cast<RankedTensorType>(tensor.getType()), {}, tensor));
  }
  return bufferization::bufferizeModuleOp(module, options, state);
}

} // namespace

LogicalResult bufferize(ModuleOp module) {
  module.walk(scatterByLoops);
  module.walk([](BarrierOp barrier) {
    barrier.replaceAllUsesWith(barrier.getInput());
    barrier.erase();
  });
  module.walk(allocateForEachUse);
  module.walk(hideComputedSizes);
  protectSlices(module);
  for (auto function : module.getOps<func::FuncOp>())
    for (auto [position, type] : llvm::enumerate(function.getArgumentTypes()))
      if (isa<TensorType>(type) && !function.isPrivate())
        function.setArgAttr(position, bufferization::BufferizationDialect::kWritableAttrName,
                            BoolAttr::get(module.getContext(), false));

  bufferization::OneShotBufferizationOptions options;
  options.bufferizeFunctionBoundaries = true;
  options.allowReturnAllocsFromLoops = true;
  options.setFunctionBoundaryTypeConversion(bufferization::LayoutMapOption::IdentityLayoutMap);
  options.memCpyFn = copy;
  if (failed(runOneShot(module, options)))
    return failure();

  IRRewriter rewriter(module.getContext());
  WalkResult result = module.walk([&](Operation *op) -> WalkResult {
    if (isa<kernel::LaunchOp, kernel::HostCallOp>(op))
      makeOperandsDense(cast<DestinationStyleOpInterface>(op));
    if (auto cast = dyn_cast<memref::CastOp>(op); cast && isa<MemRefType>(cast.getType()))
      makeSourceDense(cast);
    if (auto forall = dyn_cast<scf::ForallOp>(op))
      return scf::forallToForLoop(rewriter, forall);
    if (auto moved = dyn_cast<memref::CopyOp>(op)) {
      rewriter.setInsertionPoint(op);
      if (moved.getSource() != moved.getTarget())
        (void)copy(rewriter, op->getLoc(), moved.getSource(), moved.getTarget());
      op->erase();
    }
    return WalkResult::advance();
  });
  dropPassedBuffers(module);
  return failure(result.wasInterrupted());
}

} // namespace mlir::ad::codegen
