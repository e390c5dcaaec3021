#include "AD/Analysis/Parallel.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;
using namespace mlir::ad;

/// The cotangents of all iterations together take up to 128 MB in f64. So few elements are allowed
/// for any number of iterations.
static constexpr int64_t kMostSummedInAll = 1 << 24, kMostSummedAlways = 256;
/// An iteration would spend longer on clearing more elements than on its own work.
static constexpr int64_t kMostSummedEach = 4096;
static constexpr int kSlopeDepth = 6;

namespace {
/// How much an index grows with one counter of a loop, if nothing else in the loop changes it.
struct SlopeSearch {
  using Slope = std::optional<int64_t>;

  static Slope add(Slope a, Slope b) { return a && b ? llvm::checkedAdd(*a, *b) : std::nullopt; }
  static Slope multiply(Slope a, Slope b) {
    return a && b ? llvm::checkedMul(*a, *b) : std::nullopt;
  }

  Slope of(AffineExpr expr, affine::AffineApplyOp op, int depth) {
    if (auto dim = dyn_cast<AffineDimExpr>(expr))
      return of(op.getDimOperands()[dim.getPosition()], depth);
    if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
      return of(op.getSymbolOperands()[symbol.getPosition()], depth);
    auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
    if (!binary)
      return 0;
    if (expr.getKind() == AffineExprKind::Add)
      return add(of(binary.getLHS(), op, depth), of(binary.getRHS(), op, depth));
    auto factor = dyn_cast<AffineConstantExpr>(binary.getRHS());
    return factor && expr.getKind() == AffineExprKind::Mul
               ? multiply(of(binary.getLHS(), op, depth), factor.getValue())
               : std::nullopt;
  }

  Slope of(OpFoldResult index, int depth) {
    auto value = dyn_cast<Value>(index);
    if (!value || getConstantIntValue(value) || loop.isDefinedOutsideOfLoop(value))
      return 0;
    if (value == counter)
      return 1;
    Operation *op = value.getDefiningOp();
    if (!op || depth-- == 0)
      return std::nullopt;
    if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
      return of(apply.getMap().getResult(0), apply, depth);
    if (isa<arith::AddIOp, arith::SubIOp>(op))
      return add(of(op->getOperand(0), depth),
                 multiply(of(op->getOperand(1), depth), isa<arith::AddIOp>(op) ? 1 : -1));
    for (unsigned side = 0; isa<arith::MulIOp>(op) && side < 2; ++side)
      if (Slope factor = getConstantIntValue(op->getOperand(side)))
        return multiply(of(op->getOperand(1 - side), depth), factor);
    return std::nullopt;
  }

  scf::ForallOp loop;
  Value counter;
};
} // namespace

/// A constant that the size does not exceed. The last tile of a loop has a minimum as its size.
static std::optional<int64_t> getBound(OpFoldResult size) {
  auto value = dyn_cast<Value>(size);
  if (auto least = value ? value.getDefiningOp<affine::AffineMinOp>() : nullptr)
    for (AffineExpr expr : least.getMap().getResults())
      if (auto constant = dyn_cast<AffineConstantExpr>(expr))
        return constant.getValue();
  return getConstantIntValue(size);
}

SmallVector<tensor::ParallelInsertSliceOp, 1> ad::getInserts(scf::ForallOp loop,
                                                             unsigned position) {
  SmallVector<tensor::ParallelInsertSliceOp, 1> inserts;
  for (auto insert : loop.getTerminator().getBody()->getOps<tensor::ParallelInsertSliceOp>())
    if (insert.getDest() == loop.getRegionIterArgs()[position])
      inserts.push_back(insert);
  return inserts;
}

Part::Part(Operation *op) {
  if (auto extract = dyn_cast<tensor::ExtractOp>(op)) {
    llvm::append_range(offsets, extract.getIndices());
    sizes.resize(offsets.size(), Builder(op).getIndexAttr(1));
    strides = sizes;
    dropped.resize(offsets.size(), true);
    return;
  }
  auto slice = cast<OffsetSizeAndStrideOpInterface>(op);
  offsets = slice.getMixedOffsets();
  sizes = slice.getMixedSizes();
  strides = slice.getMixedStrides();
  auto read = dyn_cast<tensor::ExtractSliceOp>(op);
  dropped = read ? read.getDroppedDims() : cast<tensor::ParallelInsertSliceOp>(op).getDroppedDims();
}

// Each counter needs a dimension in which one step of it moves the part by its whole extent.
bool Part::isExclusive(scf::ForallOp loop) const {
  return llvm::all_of(llvm::zip(loop.getInductionVars(), loop.getMixedStep()), [&](auto pair) {
    auto [counter, step] = pair;
    return llvm::any_of(llvm::zip(offsets, sizes, strides), [&](auto dimension) {
      auto [offset, size, stride] = dimension;
      // A step that is not known is at least 1.
      std::optional<int64_t> distance =
          SlopeSearch::multiply(SlopeSearch{loop, counter}.of(offset, kSlopeDepth),
                                getConstantIntValue(step).value_or(1));
      std::optional<int64_t> span =
          getBound(size) == 1 ? 0
                              : SlopeSearch::multiply(SlopeSearch::add(getBound(size), -1),
                                                      getConstantIntValue(stride));
      return distance && span && std::abs(*span) < std::abs(*distance);
    });
  });
}

SmallVector<OpOperand *> ad::getUsesIn(scf::ForallOp loop, Value outer) {
  SmallVector<OpOperand *> uses;
  for (OpOperand &use : outer.getUses())
    if (loop->isProperAncestor(use.getOwner()) && !isa<tensor::DimOp>(use.getOwner()))
      uses.push_back(&use);
  return uses;
}

bool ad::isDirectRead(scf::ForallOp loop, OpOperand &use) {
  return isa<tensor::ExtractOp, tensor::ExtractSliceOp>(use.getOwner()) &&
         use.getOwner()->getParentOp() == loop;
}

std::optional<int64_t> ad::countIterations(scf::ForallOp loop) {
  std::optional<int64_t> total = 1;
  for (auto [lower, upper, step] :
       llvm::zip(loop.getMixedLowerBound(), loop.getMixedUpperBound(), loop.getMixedStep())) {
    std::optional<int64_t> extent = SlopeSearch::add(
        getConstantIntValue(upper), SlopeSearch::multiply(getConstantIntValue(lower), -1));
    int64_t stride = getConstantIntValue(step).value_or(0);
    if (!extent || stride <= 0)
      return std::nullopt;
    total =
        SlopeSearch::multiply(total, llvm::divideCeilSigned(std::max<int64_t>(*extent, 0), stride));
  }
  return total;
}

bool ad::canSumAfterLoop(std::optional<int64_t> iterations, int64_t elements) {
  return elements <= kMostSummedAlways ||
         (elements <= kMostSummedEach && iterations && *iterations <= kMostSummedInAll / elements);
}
