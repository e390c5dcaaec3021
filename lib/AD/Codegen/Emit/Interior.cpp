#include "Emit/Interior.h"

namespace mlir::ad::codegen {

Interior::Interior(ExprPool &pool, const Nest &nest, const LoopSpace &space) {
  for (const Size &size : nest.sizes)
    spans.push_back({0, size.constant().value_or(0)});
  for (const auto &[read, access] : space.reads)
    if (read->bounds == Bounds::Padded)
      for (const auto &[index, limit] : access.guarded)
        add(index, limit, nest);
  for (Expr expr : space.computed)
    if (expr->isOp<arith::CmpIOp>() && expr->operands[0]->type.isIndex() &&
        expr->operands[1]->asInteger() && expr == pool.isBelow(expr->operands[0], expr->operands[1]))
      add(expr->operands[0], *expr->operands[1]->asInteger(), nest);
}

void Interior::add(Expr index, const Size &limit, const Nest &nest) {
  LinearForm form(index);
  if (form.terms.size() != 1 || !form.isInLoopsOnly() || form.terms[0].second != 1 ||
      !limit.isStatic() || holds(index, limit))
    return;
  auto loop = unsigned(form.terms[0].first->number);
  int64_t size = nest.sizes[loop].constant().value_or(0);
  // A test that fails for much of the loop is no border.
  int64_t border = size / 8;
  if (size == 0 || form.constant < -border || form.constant > size ||
      *limit.constant() < size - border + form.constant)
    return;
  auto &[first, end] = spans[loop];
  first = std::max(first, -form.constant);
  end = std::min(end, std::min(*limit.constant(), 2 * size) - form.constant);
  narrowed |= loopBit(loop);
  tests.push_back({index, limit});
}

} // namespace mlir::ad::codegen
