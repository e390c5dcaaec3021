#include "AD/Analysis/Structured.h"

using namespace mlir;
using namespace mlir::ad;

std::optional<LinearIndex> LinearIndex::match(AffineExpr expression) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expression))
    return LinearIndex{{}, constant.getValue()};
  if (auto dim = dyn_cast<AffineDimExpr>(expression))
    return LinearIndex{{{dim.getPosition(), 1}}, 0};
  if (expression.getKind() != AffineExprKind::Add && expression.getKind() != AffineExprKind::Mul)
    return std::nullopt;
  auto binary = cast<AffineBinaryOpExpr>(expression);
  std::optional<LinearIndex> lhs = match(binary.getLHS()), rhs = match(binary.getRHS());
  if (!lhs || !rhs)
    return std::nullopt;
  if (expression.getKind() == AffineExprKind::Add) {
    lhs->offset += rhs->offset;
    for (auto [loop, stride] : rhs->strides)
      lhs->strides[loop] += stride;
  } else if (rhs->strides.empty()) {
    lhs->offset *= rhs->offset;
    for (auto &[loop, stride] : lhs->strides)
      stride *= rhs->offset;
  } else {
    return std::nullopt;
  }
  std::erase_if(lhs->strides, [](auto term) { return term.second == 0; });
  return lhs;
}

bool ad::writesEachElementOnce(linalg::LinalgOp op, OpOperand *init) {
  AffineMap map = op.getMatchingIndexingMap(init);
  if (map.isPermutation())
    return true;
  if (!map.isProjectedPermutation(/*allowZeroInResults=*/true))
    return false;
  for (auto [result, size] : llvm::zip_equal(map.getResults(), op.getShape(init)))
    if (isa<AffineConstantExpr>(result) && size != 1)
      return false;
  return llvm::all_of(llvm::enumerate(op.getStaticLoopRanges()), [&](auto loop) {
    return loop.value() == 1 || map.isFunctionOfDim(loop.index());
  });
}
