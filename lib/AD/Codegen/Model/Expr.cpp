#include "Model/Expr.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::ad::codegen {

using Kind = ExprNode::Kind;

SmallVector<unsigned> loopsIn(LoopSet set) {
  return llvm::filter_to_vector(llvm::seq(maxLoops),
                                [&](unsigned loop) { return set & loopBit(loop); });
}

std::optional<int64_t> ExprNode::asInteger() const {
  if (is(Kind::Linear) && operands.empty())
    return number;
  if (auto integer = dyn_cast_if_present<IntegerAttr>(attribute))
    return integer.getValue().trySExtValue();
  return std::nullopt;
}

std::optional<APFloat> ExprNode::asFloat() const {
  if (auto real = dyn_cast_if_present<FloatAttr>(attribute))
    return real.getValue();
  return std::nullopt;
}

bool ExprNode::isZero() const { return asInteger() == 0 || (asFloat() && asFloat()->isPosZero()); }

LinearForm::LinearForm(Expr index) { add(index, 1); }

void LinearForm::add(Expr index, int64_t coefficient) {
  // Unsigned, so that overflow wraps around as it does in the program.
  if (index->is(Kind::Linear)) {
    constant = uint64_t(constant) + uint64_t(coefficient) * index->number;
    for (auto [operand, inner] : llvm::zip(index->operands, index->coefficients))
      add(operand, uint64_t(coefficient) * inner);
    return;
  }
  auto *at = llvm::find_if(terms, [&](auto &term) { return term.first->id >= index->id; });
  if (at == terms.end() || at->first != index)
    at = terms.insert(at, {index, 0});
  at->second = uint64_t(at->second) + coefficient;
  if (at->second == 0)
    terms.erase(at);
}

bool LinearForm::isInLoopsOnly() const {
  return llvm::all_of(terms, [](auto &term) { return term.first->is(Kind::Loop); });
}

namespace {

/// Bounds that are each known or not, which is how a clamp builds them up.
struct PartialInterval {
  std::optional<Size> low, high;
};

std::optional<Size> extremeOf(const std::optional<Size> &a, const std::optional<Size> &b,
                              bool greater) {
  if (!a || !b || !(*a - *b).isStatic())
    return std::nullopt;
  return (*(*a - *b).constant() > 0) == greater ? a : b;
}

PartialInterval boundsOf(Expr expr, ArrayRef<Size> loopSizes, int depth) {
  if (std::optional<int64_t> known = expr->asInteger())
    return {*known, *known};
  if (expr->is(Kind::Loop))
    return {0, loopSizes[expr->number] - 1};
  if (depth == 0)
    return {};
  auto operand = [&](int i) { return boundsOf(expr->operands[i], loopSizes, depth - 1); };
  if (expr->is(Kind::Linear)) {
    Interval sum{expr->number, expr->number};
    for (auto [i, coefficient] : llvm::enumerate(expr->coefficients)) {
      PartialInterval term = operand(i);
      // With huge bounds the sum might wrap around.
      if (!term.low || !term.high ||
          (term.low->estimate() + term.high->estimate()) * std::abs(double(coefficient)) > 0x1p56)
        return {};
      sum.low += (coefficient > 0 ? *term.low : *term.high) * coefficient;
      sum.high += (coefficient > 0 ? *term.high : *term.low) * coefficient;
    }
    return {sum.low, sum.high};
  }
  if (expr->isOp<arith::ExtSIOp>() ||
      (expr->isOp<arith::IndexCastOp>() && elementBytes(expr->type) == 8))
    return operand(0);
  if (expr->isOp<arith::MaxSIOp, arith::MinSIOp>()) {
    PartialInterval a = operand(0), b = operand(1);
    bool isMax = expr->isOp<arith::MaxSIOp>();
    PartialInterval result{extremeOf(a.low, b.low, isMax), extremeOf(a.high, b.high, isMax)};
    if (isMax && !result.low)
      result.low = b.low ? b.low : a.low;
    if (!isMax && !result.high)
      result.high = b.high ? b.high : a.high;
    return result;
  }
  return {};
}

} // namespace

std::optional<Interval> intervalOf(Expr index, ArrayRef<Size> loopSizes) {
  auto [low, high] = boundsOf(index, loopSizes, /*depth=*/6);
  return low && high ? std::optional(Interval{*low, *high}) : std::nullopt;
}

bool isProvablyBelow(Expr index, const Size &limit, ArrayRef<Size> loopSizes) {
  std::optional<Interval> interval = intervalOf(index, loopSizes);
  return interval && interval->low.constant().value_or(-1) >= 0 &&
         (limit - interval->high).constant().value_or(0) > 0;
}

SmallVector<Expr> subexpressions(ArrayRef<Expr> roots) {
  SmallVector<Expr> order;
  llvm::SmallPtrSet<Expr, 32> seen;
  SmallVector<std::pair<Expr, unsigned>> stack;
  for (Expr root : roots) {
    if (seen.insert(root).second)
      stack.push_back({root, 0});
    while (!stack.empty()) {
      auto &[expr, next] = stack.back();
      if (next == expr->operands.size()) {
        order.push_back(stack.pop_back_val().first);
        continue;
      }
      Expr operand = expr->operands[next++];
      if (seen.insert(operand).second)
        stack.push_back({operand, 0});
    }
  }
  return order;
}

bool dividesIntegers(OperationName name) {
  return llvm::is_contained({"arith.divsi", "arith.divui", "arith.remsi", "arith.remui",
                             "arith.floordivsi", "arith.ceildivsi", "arith.ceildivui"},
                            name.getStringRef());
}

Value emitApply(OpBuilder &builder, Expr apply, ValueRange operands, Type type) {
  OperationState state(apply->loc ? Location(apply->loc) : builder.getUnknownLoc(), *apply->name,
                       operands, type, cast<DictionaryAttr>(apply->attribute).getValue());
  return builder.create(state)->getResult(0);
}

} // namespace mlir::ad::codegen
