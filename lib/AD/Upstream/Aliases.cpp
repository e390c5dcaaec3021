#include "AD/Upstream/Aliases.h"

#include "AD/Builders/Inline.h"
#include "AD/Builders/Loops.h"
#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ad;

/// When an operand of a slice folds, `--canonicalize` takes the first dimensions of size 1 for the
/// dropped ones, and bufferization crashes on such a choice in a strided slice. So where a kept
/// dimension may be of size 1, the slice keeps its rank and a reshape follows.
template <typename Slice>
static void keepRank(Slice op, RankedTensorType part) {
  llvm::SmallBitVector dropped = op.getDroppedDims();
  ArrayRef<int64_t> shape = op.getStaticSizes();
  auto keepsUnitBefore = [&](int end) {
    return llvm::any_of(llvm::seq(end), [&](int dim) {
      return !dropped[dim] && (shape[dim] == 1 || ShapedType::isDynamic(shape[dim]));
    });
  };
  bool mayFold = !op.getOffsets().empty() || !op.getSizes().empty();
  if (dropped.none() || !(op.hasUnitStride() ? mayFold && keepsUnitBefore(dropped.find_last())
                                             : keepsUnitBefore(shape.size())))
    return;
  SmallVector<ReassociationIndices> groups(1);
  for (int dim = 0, kept = 0; dim < static_cast<int>(shape.size()); ++dim) {
    if (!dropped[dim] && kept++ > 0)
      groups.emplace_back();
    groups.back().push_back(dim);
  }
  ImplicitLocOpBuilder b(op.getLoc(), op);
  auto whole = RankedTensorType::get(shape, part.getElementType());
  if constexpr (std::is_same_v<Slice, tensor::ParallelInsertSliceOp>)
    b.setInsertionPoint(op->getParentOp());
  if constexpr (!std::is_same_v<Slice, tensor::ExtractSliceOp>) {
    op.getSourceMutable().set(
        createExpansion(b, op.getSource(), whole, groups, op.getMixedSizes()));
  } else {
    Value slice = Slice::create(b, whole, op.getSource(), op.getMixedOffsets(), op.getMixedSizes(),
                                op.getMixedStrides());
    replaceOp(op, castTo(b, tensor::CollapseShapeOp::create(b, slice, groups), part));
  }
}

void ad::protectSlices(Operation *root) {
  root->walk([](Operation *op) {
    if (auto extract = dyn_cast<tensor::ExtractSliceOp>(op))
      keepRank(extract, extract.getType());
    else if (auto insert = dyn_cast<tensor::InsertSliceOp>(op))
      keepRank(insert, insert.getSourceType());
    else if (auto parallel = dyn_cast<tensor::ParallelInsertSliceOp>(op))
      keepRank(parallel, parallel.getSourceType());
  });
}

SmallVector<Value> ad::createBranchChain(ImplicitLocOpBuilder &b, scf::IndexSwitchOp op) {
  SmallVector<scf::IfOp> chain;
  for (auto [value, region] : llvm::zip_equal(op.getCases(), op.getCaseRegions())) {
    Value isCase =
        arith::CmpIOp::create(b, arith::CmpIPredicate::eq, op.getArg(), Index(b, value).getValue());
    chain.push_back(scf::IfOp::create(b, op.getResultTypes(), isCase));
    chain.back().getThenRegion().takeBody(region);
    b.createBlock(&chain.back().getElseRegion());
  }
  SmallVector<Value> results = inlineBlock(b, op.getDefaultBlock(), {});
  for (scf::IfOp branch : llvm::reverse(chain)) {
    scf::YieldOp::create(b, results);
    b.setInsertionPointAfter(branch);
    results = branch.getResults();
  }
  return results;
}

void ad::protectSwitches(Operation *root) {
  root->walk([](scf::IndexSwitchOp op) {
    if (llvm::none_of(op.getResultTypes(), llvm::IsaPred<TensorType>))
      return;
    ImplicitLocOpBuilder b(op.getLoc(), op);
    replaceOp(op, createBranchChain(b, op));
  });
}

void ad::protectWhileLoops(Operation *root) {
  root->walk([](scf::WhileOp loop) {
    // A write to a tensor that is also handed on makes a copy.
    if (llvm::all_of(loop.getBeforeArguments(), [&](Value carry) {
          return !isa<TensorType>(carry.getType()) || carry.use_empty() ||
                 llvm::is_contained(loop.getConditionOp().getArgs(), carry);
        }))
      return;
    ImplicitLocOpBuilder b(loop.getLoc(), loop);
    replaceOp(loop, rotateToPlainWhile(b, loop));
  });
}
