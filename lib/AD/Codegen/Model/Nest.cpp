#include "Model/Nest.h"

#include "AD/Analysis/Products.h"
#include "AD/IR/ADOps.h"

#include "llvm/ADT/SetVector.h"

namespace mlir::ad::codegen {
namespace {

using Kind = ExprNode::Kind;

constexpr std::pair<Combiner, StringLiteral> combinerOps[] = {
    {Combiner::addf, "arith.addf"},         {Combiner::mulf, "arith.mulf"},
    {Combiner::maximumf, "arith.maximumf"}, {Combiner::minimumf, "arith.minimumf"},
    {Combiner::maxnumf, "arith.maxnumf"},   {Combiner::minnumf, "arith.minnumf"},
    {Combiner::addi, "arith.addi"},         {Combiner::muli, "arith.muli"},
    {Combiner::maxs, "arith.maxsi"},        {Combiner::mins, "arith.minsi"},
    {Combiner::maxu, "arith.maxui"},        {Combiner::minu, "arith.minui"},
    {Combiner::andi, "arith.andi"},         {Combiner::ori, "arith.ori"},
    {Combiner::xori, "arith.xori"}};

void setRoots(Nest &nest, ArrayRef<Expr> roots) {
  for (Write &write : nest.writes) {
    for (Expr &index : write.indices)
      index = roots.consume_front();
    write.value = roots.consume_front();
  }
}

/// The terms of `form` that vary, by falling magnitude, if each is a loop counter.
std::optional<SmallVector<Digit, 2>> loopTerms(const LinearForm &form) {
  SmallVector<Digit, 2> digits;
  for (auto [term, weight] : form.terms) {
    if (term->is(Kind::Loop))
      digits.push_back({unsigned(term->number), weight});
    else if (term->loops)
      return std::nullopt;
  }
  llvm::stable_sort(digits,
                    [](Digit a, Digit b) { return std::abs(a.weight) > std::abs(b.weight); });
  return digits;
}

} // namespace

LoopSet Write::loops() const {
  LoopSet loops = 0;
  for (Expr index : indices)
    loops |= index->loops;
  return loops;
}

SmallVector<Expr> Nest::roots() const {
  SmallVector<Expr> roots;
  for (const Write &write : writes) {
    llvm::append_range(roots, write.indices);
    roots.push_back(write.value);
  }
  return roots;
}

SmallVector<Expr> Nest::reads() const {
  return llvm::filter_to_vector(expressions(), [](Expr expr) { return expr->is(Kind::Read); });
}

SmallVector<Value> Nest::inputs() const {
  llvm::SmallSetVector<Value, 8> arrays;
  for (Expr read : reads())
    arrays.insert(read->value);
  return arrays.takeVector();
}

SmallVector<Value> Nest::outputs() const {
  llvm::SmallSetVector<Value, 8> arrays;
  for (const Write &write : writes)
    arrays.insert(write.array);
  return arrays.takeVector();
}

void Nest::rewrite(ExprPool &pool, function_ref<Expr(Expr)> visit) {
  SmallVector<Expr> updated = roots();
  pool.rewrite(updated, visit);
  setRoots(*this, updated);
}

void Nest::replace(ExprPool &pool, const DenseMap<Expr, Expr> &replacements) {
  SmallVector<Expr> updated = roots();
  pool.replace(updated, replacements);
  setRoots(*this, updated);
}

void Nest::reindex(ExprPool &pool, Shape newSizes, ArrayRef<Expr> loops) {
  SmallVector<Expr> updated = roots();
  pool.substitute(updated, loops);
  setRoots(*this, updated);
  sizes = std::move(newSizes);
}

void Nest::normalize(ExprPool &pool, function_ref<Shape(Value)> shapeOf) {
  Shape kept;
  SmallVector<Expr> loops;
  for (const Size &size : sizes) {
    loops.push_back(size == 1 ? pool.integer(0) : pool.loop(kept.size()));
    if (size != 1)
      kept.push_back(size);
  }
  reindex(pool, kept, loops);

  auto isInside = [&](Value array, ArrayRef<Expr> indices) {
    return llvm::all_of(llvm::zip(indices, shapeOf(array)), [&](auto pair) {
      return isProvablyBelow(std::get<0>(pair), std::get<1>(pair), sizes);
    });
  };
  rewrite(pool, [&](Expr expr) {
    if (expr->isOp<arith::CmpIOp>() && expr->operands[0]->type.isIndex() &&
        expr->operands[1]->asInteger() &&
        expr == pool.isBelow(expr->operands[0], expr->operands[1]) &&
        isProvablyBelow(expr->operands[0], *expr->operands[1]->asInteger(), sizes))
      return pool.constant(IntegerAttr::get(expr->type, -1));
    if (expr->bounds == Bounds::Trusted)
      return expr;
    if (isInside(expr->value, expr->operands))
      return pool.read(expr->value, expr->operands, Bounds::Trusted, expr->loc);
    return expr;
  });
  for (Write &write : writes) {
    if (write.bounds != Bounds::Trusted && isInside(write.array, write.indices))
      write.bounds = Bounds::Trusted;
    if (write.init && write.loops() == allLoops()) {
      write.value = combine(pool, write.combiner, pool.constant(write.init), write.value);
      write.combiner = Combiner::assign;
      write.init = {};
    }
  }
}

SmallVector<Expr, 4> identityIndices(ExprPool &pool, unsigned count) {
  return llvm::map_to_vector<4>(llvm::seq(count), [&](unsigned loop) { return pool.loop(loop); });
}

Expr combine(ExprPool &pool, Combiner combiner, Expr a, Expr b) {
  for (auto [kind, name] : combinerOps)
    if (kind == combiner)
      return pool.apply(name, a->type, {a, b});
  return b;
}

std::optional<Combiner> combinerOf(OperationName name) {
  for (auto [kind, opName] : combinerOps)
    if (name.getStringRef() == opName)
      return kind;
  return std::nullopt;
}

TypedAttr identityOf(Combiner combiner, Type type) {
  OpBuilder builder(type.getContext());
  // Upstream gives +0, and -0 + +0 is not -0.
  if (combiner == Combiner::addf)
    return builder.getFloatAttr(type, -0.0);
  Type sized = type.isIndex() ? builder.getI64Type() : type;
  TypedAttr identity =
      arith::getIdentityValueAttr(combiner, sized, builder, builder.getUnknownLoc());
  return type.isIndex() ? builder.getIndexAttr(cast<IntegerAttr>(identity).getInt()) : identity;
}

std::optional<SmallVector<Digit, 2>> digitsOf(Expr index, ArrayRef<Size> loopSizes) {
  LinearForm form(index);
  if (form.constant != 0 || !form.isInLoopsOnly())
    return std::nullopt;
  std::optional<SmallVector<Digit, 2>> digits = loopTerms(form);
  Size weight = 1;
  for (Digit digit : llvm::reverse(*digits)) {
    if (weight != digit.weight)
      return std::nullopt;
    weight *= loopSizes[digit.loop];
  }
  return digits;
}

bool tellsLoopsApart(Expr index, ArrayRef<Size> loopSizes) {
  std::optional<SmallVector<Digit, 2>> digits = loopTerms(LinearForm(index));
  Size span = 0;
  return digits && llvm::all_of(llvm::reverse(*digits), [&](Digit digit) {
           bool clears = span.isStatic() && *span.constant() < std::abs(digit.weight);
           span += (loopSizes[digit.loop] - 1) * std::abs(digit.weight);
           return clears;
         });
}

LoopSet distinctLoops(ArrayRef<Expr> indices, ArrayRef<Size> loopSizes) {
  LoopSet distinct = 0;
  for (Expr index : indices)
    if (tellsLoopsApart(index, loopSizes))
      distinct |= index->loops;
  return distinct;
}

bool isInjective(ArrayRef<Expr> indices, ArrayRef<Size> loopSizes) {
  LoopSet distinct = distinctLoops(indices, loopSizes);
  return llvm::none_of(indices, [&](Expr index) { return index->loops & ~distinct; });
}

bool coversOnce(ArrayRef<Expr> indices, ArrayRef<Size> loopSizes, ArrayRef<Size> shape) {
  LoopSet used = 0;
  for (auto [index, size] : llvm::zip(indices, shape)) {
    std::optional<SmallVector<Digit, 2>> digits = digitsOf(index, loopSizes);
    if (!digits || (used & index->loops))
      return false;
    used |= index->loops;
    if (size != (digits->empty() ? 1 : loopSizes[digits->front().loop] * digits->front().weight))
      return false;
  }
  return true;
}

std::optional<Rows> rowsOf(ArrayRef<Expr> indices, unsigned loop, ArrayRef<Size> loopSizes) {
  for (auto [dim, index] : llvm::enumerate(indices)) {
    LinearForm form(index);
    if (!(index->loops & loopBit(loop)) || !form.isInLoopsOnly())
      continue;
    int64_t height = 0;
    Size span = 0;
    bool ascends = true;
    for (auto [term, weight] : form.terms) {
      ascends &= weight > 0;
      if (term->number == loop)
        height = weight;
      else
        span += (loopSizes[term->number] - 1) * weight;
    }
    if (ascends && span.isStatic() && *span.constant() < height)
      return Rows{unsigned(dim), height, form.constant};
  }
  return std::nullopt;
}

bool isProduct(Expr term) {
  return term->isOp<arith::MulFOp, ScaleOp>() && cast<DictionaryAttr>(term->attribute).empty();
}

std::optional<std::array<Expr, 2>> matrixFactors(const Nest &nest) {
  if (nest.writes.size() != 1)
    return std::nullopt;
  const Write &write = nest.writes[0];
  Expr term = write.value;
  if (write.combiner != Combiner::addf || !isProduct(term) ||
      !(term->type.isF32() || term->type.isF64()) || write.bounds != Bounds::Trusted ||
      !isInjective(write.indices, nest.sizes))
    return std::nullopt;
  auto isRegular = [](ArrayRef<Expr> indices) {
    return llvm::all_of(indices,
                        [](Expr index) { return loopTerms(LinearForm(index)).has_value(); });
  };
  Expr a = term->operands[0], b = term->operands[1];
  for (Expr factor : {a, b})
    if (!factor->is(Kind::Read) || factor->bounds != Bounds::Trusted ||
        !isRegular(factor->operands) || factor->value == write.array)
      return std::nullopt;
  if (!isRegular(write.indices) || nest.reads().size() != 2 ||
      !ProductLoops(nest.allLoops(), a->loops, b->loops, write.loops()).isMatrixProduct())
    return std::nullopt;
  return std::array{a, b};
}

} // namespace mlir::ad::codegen
