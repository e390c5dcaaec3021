#include "AD/Upstream/OneShot.h"

#include "AD/Upstream/Aliases.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Transforms/OneShotModuleBufferize.h"
#include "mlir/Dialect/Bufferization/Transforms/Transforms.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::ad;

bool ad::isDense(Value value) {
  auto type = dyn_cast<MemRefType>(value.getType());
  return !type || type.getLayout().isIdentity();
}

LogicalResult ad::copyBuffer(OpBuilder &builder, Location loc, Value from, Value to) {
  if (isDense(from) && isDense(to))
    memref::CopyOp::create(builder, loc, from, to);
  else
    linalg::CopyOp::create(builder, loc, from, to);
  return success();
}

Value ad::createDenseCopy(OpBuilder &builder, Location loc, Value strided) {
  Value dense = memref::AllocOp::create(builder, loc, memref::getMixedSizes(builder, loc, strided),
                                        getElementTypeOrSelf(strided));
  (void)copyBuffer(builder, loc, strided, dense);
  return dense;
}

/// Upstream casts a slice to a dense array wherever the strides of both are dynamic.
static void makeSourceDense(memref::CastOp cast) {
  OpBuilder builder(cast);
  if (isa<MemRefType>(cast.getType()) && isDense(cast) && !isDense(cast.getSource()))
    cast.getSourceMutable().set(createDenseCopy(builder, cast.getLoc(), cast.getSource()));
}

/// Upstream takes the size of a result with a map such as `i + j` from the loops, and allocates
/// by it. Behind a cast it asks the tensor.
static void hideComputedSizes(linalg::LinalgOp op) {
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

/// Upstream copies a tensor in every step of an `scf.while` unless both regions have it at the same
/// position, and `--canonicalize` shifts positions when it drops a result.
static void alignCarries(scf::WhileOp loop) {
  scf::ConditionOp condition = loop.getConditionOp();
  SetVector<int64_t> before, after;
  for (auto [position, value] : llvm::enumerate(condition.getArgs()))
    if (auto carry = dyn_cast<BlockArgument>(value);
        carry && carry.getOwner() == loop.getBeforeBody() && isa<TensorType>(carry.getType()) &&
        before.insert(carry.getArgNumber()))
      after.insert(int64_t(position));
  if (before == after)
    return;
  before.insert_range(llvm::seq<int64_t>(loop.getNumOperands()));
  after.insert_range(llvm::seq<int64_t>(loop.getNumResults()));
  auto reorder = [](ValueRange values, const SetVector<int64_t> &order) {
    return applyPermutation(SmallVector<Value>(values), order.getArrayRef());
  };
  auto reorderArguments = [&](Block *block, const SetVector<int64_t> &order) {
    for (Value old : reorder(block->getArguments(), order))
      old.replaceAllUsesWith(block->addArgument(old.getType(), old.getLoc()));
    block->eraseArguments(0, order.size());
  };
  condition.getArgsMutable().assign(reorder(condition.getArgs(), after));
  loop.getYieldOp()->setOperands(reorder(loop.getYieldOp().getOperands(), before));
  reorderArguments(loop.getBeforeBody(), before);
  reorderArguments(loop.getAfterBody(), after);
  OpBuilder builder(loop);
  auto aligned = scf::WhileOp::create(builder, loop.getLoc(), condition.getArgs().getTypes(),
                                      reorder(loop.getInits(), before));
  aligned.getBefore().takeBody(loop.getBefore());
  aligned.getAfter().takeBody(loop.getAfter());
  for (auto [old, result] : llvm::zip(reorder(loop.getResults(), after), aligned.getResults()))
    old.replaceAllUsesWith(result);
  loop.erase();
}

/// Upstream takes the results of a loop or a call for distinct buffers, so a write to one would
/// show in another that the body gave the same buffer. This asks the analysis, and so is
/// exact. `BufferCopies` cannot, since the user's passes run between it and bufferization.
static SmallVector<OpOperand *>
findSharedResults(ModuleOp module, const bufferization::OneShotAnalysisState &state) {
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

LogicalResult ad::bufferizeSoundly(ModuleOp module,
                                   const bufferization::OneShotBufferizationOptions &options) {
  module.walk(hideComputedSizes);
  module.walk(alignCarries);
  protectSlices(module);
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
  if (failed(bufferization::bufferizeModuleOp(module, options, state)))
    return failure();
  module.walk(makeSourceDense);
  return success();
}
