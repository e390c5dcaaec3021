// Gives an `scf.forall` the form that its rules take, or else makes it sequential. In that form the
// body reads no shared output, each result has one insert of a part that is the iteration's own,
// and each active capture is small or else is only read in separable parts.

#include "AD/Analysis/Parallel.h"
#include "AD/Analysis/Shapes.h"
#include "AD/Builders/Forall.h"
#include "AD/Rules/Registration.h"
#include "AD/Rules/Scf.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::ad;

bool ad::isSeparableRead(scf::ForallOp loop, OpOperand &use) {
  if (!isDirectRead(loop, use))
    return false;
  Type type = use.getOwner()->getResult(0).getType();
  Part part(use.getOwner());
  auto isKnown = [](OpFoldResult stride) { return getConstantIntValue(stride).value_or(0) != 0; };
  if (!llvm::all_of(part.strides, isKnown))
    return false;
  // A scatter needs rows of one size.
  return !hasDynamicSize(type) ||
         (part.isExclusive(loop) && llvm::hasSingleElement(getUsesIn(loop, use.get())));
}

/// What no iteration has written yet is the init.
static bool readInits(scf::ForallOp op) {
  bool hasChanged = false;
  for (auto [shared, init] : llvm::zip_equal(op.getRegionIterArgs(), op.getOutputs())) {
    shared.replaceUsesWithIf(init, [&](OpOperand &use) {
      bool isWrite = isa<tensor::ParallelInsertSliceOp>(use.getOwner()) &&
                     use.getOperandNumber() == 1 &&
                     use.getOwner()->getParentOp() == op.getTerminator();
      hasChanged |= !isWrite;
      return !isWrite;
    });
  }
  return hasChanged;
}

static bool writesOwnParts(scf::ForallOp op) {
  return llvm::all_of(llvm::seq(op.getNumResults()), [&](unsigned position) {
    auto inserts = getInserts(op, position);
    return inserts.size() <= 1 && llvm::all_of(inserts, [&](Operation *insert) {
             Part part(insert);
             return part.isExclusive(op) && llvm::all_of(part.strides, [](OpFoldResult stride) {
                      return getConstantIntValue(stride).value_or(0) != 0;
                    });
           });
  });
}

/// Whether the tensor has a row for each iteration.
static bool hasRows(scf::ForallOp op, Value tensor) {
  auto type = dyn_cast<RankedTensorType>(tensor.getType());
  if (!type || type.getRank() <= op.getRank() || isEmptyTensor(type) || !op.isNormalized())
    return false;
  return llvm::all_of(llvm::enumerate(op.getMixedUpperBound()), [&](auto pair) {
    SizeSource count = getSizeSource(pair.value()), size = traceSize(tensor, pair.index());
    if (count.tensor)
      count = traceSize(count.tensor, count.dim);
    if (count.tensor || size.tensor)
      return count.tensor == size.tensor && count.dim == size.dim;
    return isEqualConstantIntOrValue(count.size, size.size);
  });
}

/// Reads of pieces of the iteration's own row become one read of the row, and reads of that.
static bool readWholeRow(scf::ForallOp op, Value tensor, DecomposeBuilder &b) {
  SmallVector<OpOperand *> uses = getUsesIn(op, tensor);
  auto isInRow = [&](OpOperand *use) {
    if (!isa<tensor::ExtractOp, tensor::ExtractSliceOp>(use->getOwner()))
      return false;
    Part part(use->getOwner());
    return llvm::all_of(llvm::zip(op.getInductionVars(), part.offsets, part.sizes), [](auto dim) {
      auto [counter, offset, size] = dim;
      return offset == OpFoldResult(counter) && isOneInteger(size);
    });
  };
  if (llvm::all_of(uses, [&](OpOperand *use) { return isSeparableRead(op, *use); }) &&
      uses.size() <= 1)
    return false;
  if (!hasRows(op, tensor) || !llvm::all_of(uses, isInRow))
    return false;
  Sizes sizes = getSizes(b, tensor), offsets(sizes.size(), b.getIndexAttr(0));
  Value zero = Index(b, 0).getValue();
  for (auto [dim, counter] : llvm::enumerate(op.getInductionVars())) {
    offsets[dim] = counter;
    sizes[dim] = b.getIndexAttr(1);
  }
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(op.getBody());
  Value row = tensor::ExtractSliceOp::create(b, tensor, offsets, sizes,
                                             Sizes(sizes.size(), b.getIndexAttr(1)));
  for (OpOperand *use : uses) {
    use->set(row);
    for (int64_t dim = 0; dim < op.getRank(); ++dim)
      use->getOwner()->setOperand(1 + dim, zero);
  }
  return true;
}

static bool canTranspose(scf::ForallOp op, Value capture) {
  auto type = dyn_cast<ShapedType>(capture.getType());
  if (!type || llvm::all_of(getUsesIn(op, capture),
                            [&](OpOperand *use) { return isSeparableRead(op, *use); }))
    return true;
  return isa<RankedTensorType>(type) && type.hasStaticShape() &&
         canSumAfterLoop(countIterations(op), type.getNumElements());
}

static LogicalResult decomposeForall(scf::ForallOp op, DecomposeBuilder &b) {
  if (b.isForBatch())
    return failure();
  if (writesOwnParts(op)) {
    if (readInits(op))
      return success();
    SetVector<Value> captures;
    getUsedValuesDefinedAbove(op.getRegion(), captures);
    captures.remove_if([&](Value capture) { return !b.isActive(capture); });
    if (llvm::count_if(captures, [&](Value capture) { return readWholeRow(op, capture, b); }) > 0)
      return success();
    if (llvm::all_of(captures, [&](Value capture) { return canTranspose(op, capture); }))
      return failure();
  }
  makeSequential(op);
  return success();
}

void ad::attachScfForallDecomposeRules(MLIRContext *context) {
  attachRule<decomposeForall>(context);
}
