#include "Fusion/Ranges.h"

namespace mlir::ad::codegen {
namespace {

using Kind = ExprNode::Kind;
using Predicate = arith::CmpIPredicate;

Range wholeRangeOf(Type type) {
  unsigned bits = type.isIndex() ? 64 : type.getIntOrFloatBitWidth();
  return {llvm::minIntN(bits), llvm::maxIntN(bits)};
}

/// `a + factor * b`, unless that may overflow.
std::optional<Range> addScaled(Range a, Range b, int64_t factor) {
  if (factor < 0)
    std::swap(b.low, b.high);
  if (llvm::MulOverflow(b.low, factor, b.low) || llvm::MulOverflow(b.high, factor, b.high) ||
      llvm::AddOverflow(a.low, b.low, a.low) || llvm::AddOverflow(a.high, b.high, a.high))
    return std::nullopt;
  return a;
}

std::optional<bool> compare(Predicate predicate, Range a, Range b) {
  using enum Predicate;
  if (llvm::is_contained({eq, ne}, predicate))
    return a.high < b.low || b.high < a.low ? std::optional(predicate == ne) : std::nullopt;
  if (llvm::is_contained({ult, ule, ugt, uge}, predicate) && std::min(a.low, b.low) < 0)
    return std::nullopt;
  // `a > b` is `b < a`, and `a <= b` is its opposite.
  if (llvm::is_contained({sgt, ugt, sle, ule}, predicate))
    std::swap(a, b);
  bool isStrict = llvm::is_contained({slt, ult, sgt, ugt}, predicate);
  if (a.high < b.low)
    return isStrict;
  return a.low >= b.high ? std::optional(!isStrict) : std::nullopt;
}

} // namespace

Range RangeFinder::of(Expr expr) {
  if (auto found = known.find(expr); found != known.end())
    return found->second;
  // A result that leaves its type wraps around.
  Range whole = wholeRangeOf(expr->type), range = find(expr).value_or(whole);
  return known[expr] = range.low < whole.low || range.high > whole.high ? whole : range;
}

std::optional<Range> RangeFinder::find(Expr expr) {
  auto operand = [&](int number) { return of(expr->operands[number]); };
  if (std::optional<int64_t> number = expr->asInteger())
    return Range{*number, *number};
  if (expr->is(Kind::Loop))
    return Range{0, std::max<int64_t>(sizes[expr->number].constant().value_or(INT64_MAX), 1) - 1};
  if (expr->is(Kind::Read)) {
    auto found = arrays.find(expr->value);
    if (found == arrays.end())
      return std::nullopt;
    return expr->bounds == Bounds::Padded ? found->second.join({0, 0}) : found->second;
  }
  if (expr->is(Kind::Linear)) {
    std::optional sum = Range{expr->number, expr->number};
    for (auto [term, weight] : llvm::zip(expr->operands, expr->coefficients))
      sum = sum ? addScaled(*sum, of(term), weight) : std::nullopt;
    return sum;
  }
  if (expr->isOp<arith::AddIOp, arith::SubIOp>())
    return addScaled(operand(0), operand(1), expr->isOp<arith::AddIOp>() ? 1 : -1);
  if (expr->isOp<arith::ExtSIOp, arith::IndexCastOp, arith::TruncIOp>() ||
      (expr->isOp<arith::ExtUIOp, arith::IndexCastUIOp>() && operand(0).low >= 0))
    return operand(0);
  if (expr->isOp<arith::SelectOp>())
    return operand(1).join(operand(2));
  if (expr->isOp<arith::MaxSIOp>())
    return Range{std::max(operand(0).low, operand(1).low),
                 std::max(operand(0).high, operand(1).high)};
  if (expr->isOp<arith::MinSIOp>())
    return Range{std::min(operand(0).low, operand(1).low),
                 std::min(operand(0).high, operand(1).high)};
  if (expr->isOp<arith::RemUIOp>() && operand(1).low > 0)
    return Range{0, operand(1).high - 1};
  if (expr->isOp<arith::MinUIOp, arith::AndIOp>() && operand(1).low >= 0)
    return Range{0, operand(1).high};
  return std::nullopt;
}

bool RangeFinder::isBelow(Expr index, const Size &limit) {
  return isProvablyBelow(index, limit, sizes) ||
         (of(index).low >= 0 && of(index).high < limit.constant().value_or(0));
}

Expr RangeFinder::decide(ExprPool &pool, Expr expr) {
  if (!expr->isOp<arith::CmpIOp, arith::MinSIOp, arith::MaxSIOp>())
    return expr;
  Range a = of(expr->operands[0]), b = of(expr->operands[1]);
  if (expr->isOp<arith::CmpIOp>()) {
    auto predicate = cast<DictionaryAttr>(expr->attribute).getAs<IntegerAttr>("predicate");
    std::optional<bool> holds = compare(Predicate(predicate.getInt()), a, b);
    return holds ? pool.constant(BoolAttr::get(pool.getContext(), *holds)) : expr;
  }
  if (a.high > b.low && b.high > a.low)
    return expr;
  return expr->operands[(a.high <= b.low) == expr->isOp<arith::MaxSIOp>()];
}

} // namespace mlir::ad::codegen
