#include "AD/Algorithms/Shapes.h"

#include "AD/IR/ADOps.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ad;

int64_t ad::getBatchRank(Operation *op) {
  int64_t rank = cast<ShapedType>(op->getOperand(0).getType()).getRank();
  if (auto fft = dyn_cast<FftOp>(op))
    return rank - int64_t(fft.getAxes());
  return rank - (isa<TridiagonalSolveOp, SortOp>(op) ? 1 : 2);
}

static Value getRhs(Operation *op) {
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case<SolveOp, TriangularSolveOp, TridiagonalSolveOp>([](auto solve) { return solve.getRhs(); })
      .Default(Value());
}

static Index getHalfSpectrum(Index length) { return (length + 1).ceilDiv(2); }

SmallVector<Sizes> ad::getResultSizes(ImplicitLocOpBuilder &b, Operation *op) {
  if (Value rhs = getRhs(op))
    return {getSizes(b, rhs)};
  Sizes sizes = getSizes(b, op->getOperand(0));
  if (auto fft = dyn_cast<FftOp>(op)) {
    if (fft.getLength())
      sizes.back() = getAsOpFoldResult(fft.getLength());
    else if (isa<FloatType>(getElementTypeOrSelf(fft.getInput())))
      sizes.back() = getHalfSpectrum({b, sizes.back()});
    return {sizes};
  }
  if (auto sort = dyn_cast<SortOp>(op)) {
    if (std::optional<uint64_t> first = sort.getFirst())
      sizes.back() = b.getIndexAttr(int64_t(*first));
    return SmallVector<Sizes>(op->getNumResults(), sizes);
  }
  OpFoldResult n = sizes.pop_back_val(), m = sizes.pop_back_val();
  auto batchOf = [&](ArrayRef<OpFoldResult> core) {
    Sizes all = sizes;
    llvm::append_range(all, core);
    return all;
  };
  if (isa<CholeskyOp>(op))
    return {batchOf({m, m})};
  if (isa<EighOp>(op))
    return {batchOf(m), batchOf({m, m})};
  OpFoldResult rank = Index(b, m).min(n);
  if (auto qr = dyn_cast<QrOp>(op))
    return {batchOf({m, qr.getFull() ? m : rank}), batchOf({qr.getFull() ? m : rank, n})};
  if (auto svd = dyn_cast<SvdOp>(op))
    return {batchOf({m, svd.getFull() ? m : rank}), batchOf(rank),
            batchOf({svd.getFull() ? n : rank, n})};
  return {batchOf({m, n}), batchOf(rank), batchOf(m)};
}

void ad::assertSizesAgree(ImplicitLocOpBuilder &b, Operation *op) {
  using Predicate = arith::CmpIPredicate;
  auto require = [&](Predicate predicate, OpFoldResult x, OpFoldResult y, StringRef problem) {
    Value left = Index(b, x).getValue();
    Value holds = b.createOrFold<arith::CmpIOp>(predicate, left, Index(b, y).getValue());
    if (!matchPattern(holds, m_One()))
      cf::AssertOp::create(b, holds, ("'" + op->getName().getStringRef() + "' got " + problem).str());
  };
  auto requireEqual = [&](OpFoldResult x, OpFoldResult y) {
    require(Predicate::eq, x, y, "sizes that do not agree");
  };
  Sizes model = getSizes(b, op->getOperand(0));
  SmallVector<Sizes> results = getResultSizes(b, op);
  for (auto [result, sizes] : llvm::zip_equal(op->getResults(), results))
    for (auto [stated, size] : llvm::zip_equal(cast<ShapedType>(result.getType()).getShape(), sizes))
      if (ShapedType::isStatic(stated))
        requireEqual(b.getIndexAttr(stated), size);
  if (auto fft = dyn_cast<FftOp>(op)) {
    OpFoldResult length = fft.getLength() ? results[0].back() : model.back();
    require(Predicate::sgt, length, b.getIndexAttr(0), "a length that is not positive");
    if (fft.getLength())
      requireEqual(model.back(), getHalfSpectrum({b, length}));
    return;
  }
  if (isa<SortOp>(op))
    require(Predicate::sle, results[0].back(), model.back(), "fewer elements than it must give");
  if (isa<LuOp, QrOp, SvdOp>(op))
    return;
  // Every size of the other ops' operands is one of the batch, or n, but for the right sides' count.
  int64_t batch = getBatchRank(op);
  for (OpOperand &operand : op->getOpOperands()) {
    Sizes sizes = getSizes(b, operand.get());
    if (getRhs(op) && operand.getOperandNumber() == (isa<TridiagonalSolveOp>(op) ? 3 : 1))
      sizes.pop_back();
    for (auto [dim, size] : llvm::enumerate(sizes))
      requireEqual(size, model[std::min(int64_t(dim), batch)]);
  }
}
