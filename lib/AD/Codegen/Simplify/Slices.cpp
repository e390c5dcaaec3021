#include "Simplify/Rewrites.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

namespace mlir::ad::codegen {
namespace {

/// A smaller slice is updated in place, since a pass over the whole tensor would cost more.
constexpr double leastShareForStencil = 0.7;
constexpr size_t maxSeparateSlices = 32;

bool isZeros(Value tensor) {
  auto fill = tensor.getDefiningOp<linalg::FillOp>();
  return matchPattern(fill ? fill.value() : tensor, m_PosZeroFloat());
}

bool isPlainBox(tensor::InsertSliceOp insert) {
  return insert->getNumOperands() == 2 && insert.hasUnitStride() &&
         insert.getType().hasStaticShape() &&
         insert.getSourceType().getShape() == insert.getStaticSizes() &&
         isa<FloatType>(insert.getType().getElementType());
}

bool areSeparate(tensor::InsertSliceOp a, tensor::InsertSliceOp b) {
  return llvm::any_of(llvm::seq(a.getType().getRank()), [&](int64_t dim) {
    return a.getStaticOffset(dim) + a.getStaticSize(dim) <= b.getStaticOffset(dim) ||
           b.getStaticOffset(dim) + b.getStaticSize(dim) <= a.getStaticOffset(dim);
  });
}

/// The inserts that lead from zeros to `last`, if they are all separate from it.
std::optional<SmallVector<tensor::InsertSliceOp>>
separateInsertsBefore(tensor::InsertSliceOp last) {
  SmallVector<tensor::InsertSliceOp> earlier;
  for (Value dest = last.getDest(); !isZeros(dest); dest = earlier.back().getDest()) {
    auto insert = dest.getDefiningOp<tensor::InsertSliceOp>();
    if (!insert || !isPlainBox(insert) || !areSeparate(insert, last) ||
        earlier.size() == maxSeparateSlices)
      return std::nullopt;
    earlier.push_back(insert);
  }
  return earlier;
}

/// The op that adds to the slice which `insert` then puts back.
linalg::GenericOp sumInto(tensor::InsertSliceOp insert) {
  auto sum = insert.getSource().getDefiningOp<linalg::GenericOp>();
  if (!sum || !sum->hasOneUse() || !addedTerm(sum))
    return nullptr;
  auto slice = sum.getOutputs()[0].getDefiningOp<tensor::ExtractSliceOp>();
  bool isSame = slice && slice.getSource() == insert.getDest() &&
                slice.isSameAs(insert, isEqualConstantIntOrValue);
  return isSame ? sum : nullptr;
}

Value emptyLike(OpBuilder &builder, Value tensor) {
  return tensor::EmptyOp::create(builder, tensor.getLoc(), tensor.getType(), ValueRange());
}

Value zeroFor(OpBuilder &builder, Value tensor) {
  return arith::ConstantOp::create(builder, tensor.getLoc(),
                                   builder.getZeroAttr(getElementTypeOrSelf(tensor)));
}

void startFromZeros(linalg::GenericOp sum) {
  OpBuilder builder(sum);
  Value old = sum.getOutputs()[0];
  sum.setDpsInitOperand(0, linalg::FillOp::create(builder, sum.getLoc(), zeroFor(builder, old),
                                                  emptyLike(builder, old))
                               .getResult(0));
  if (old.use_empty())
    old.getDefiningOp()->erase();
}

void replaceByPadding(tensor::InsertSliceOp insert) {
  OpBuilder builder(insert);
  Location loc = insert.getLoc();
  SmallVector<OpFoldResult> high;
  for (auto [dim, size] : llvm::enumerate(insert.getType().getShape()))
    high.push_back(
        builder.getIndexAttr(size - insert.getStaticOffset(dim) - insert.getStaticSize(dim)));
  Value result = tensor::PadOp::create(builder, loc, insert.getType(), insert.getSource(),
                                       insert.getMixedOffsets(), high, zeroFor(builder, insert));
  if (!isZeros(insert.getDest()))
    result = linalg::AddOp::create(builder, loc, ValueRange{insert.getDest(), result},
                                   emptyLike(builder, result))
                 .getResult(0);
  insert.replaceAllUsesWith(result);
  insert.erase();
}

/// Zeros that the slices overwrite in full need not be stored.
void dropCoveredZeros(tensor::InsertSliceOp last, SmallVector<tensor::InsertSliceOp> inserts) {
  inserts.insert(inserts.begin(), last);
  int64_t covered = 0;
  for (auto [position, insert] : llvm::enumerate(inserts)) {
    covered += insert.getSourceType().getNumElements();
    bool isApart = llvm::all_of(ArrayRef(inserts).take_front(position),
                                [&](auto other) { return areSeparate(insert, other); });
    if (!isApart || (position > 0 && !insert->hasOneUse()))
      return;
  }
  OpBuilder builder(inserts.back());
  if (covered == last.getType().getNumElements())
    inserts.back().getDestMutable().set(emptyLike(builder, last));
}

} // namespace

Value addedTerm(linalg::GenericOp op) {
  if (op->getNumResults() != 1)
    return nullptr;
  Value out = op.getRegionOutputArgs()[0];
  auto add = op.getBody()->getTerminator()->getOperand(0).getDefiningOp<arith::AddFOp>();
  if (!add || !add->hasOneUse() || !out.hasOneUse() || *out.user_begin() != add)
    return nullptr;
  return add.getLhs() == out ? add.getRhs() : add.getLhs();
}

void gatherSliceSums(Operation *root) {
  root->walk([](tensor::InsertSliceOp insert) {
    if (!isPlainBox(insert))
      return;
    linalg::GenericOp sum = sumInto(insert);
    double share =
        double(insert.getSourceType().getNumElements()) / double(insert.getType().getNumElements());
    bool isStencil = share >= leastShareForStencil && (sum || isZeros(insert.getDest()));
    auto separate = separateInsertsBefore(insert);
    if (sum && (isStencil || separate))
      startFromZeros(sum);
    if (isStencil)
      replaceByPadding(insert);
    else if (separate)
      dropCoveredZeros(insert, *separate);
  });
}

} // namespace mlir::ad::codegen
