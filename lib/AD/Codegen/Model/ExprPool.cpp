// Builds, simplifies and interns expressions.

#include "Model/Expr.h"

#include "AD/IR/ADOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

namespace mlir::ad::codegen {

using Kind = ExprNode::Kind;

unsigned ExprPool::ByContents::getHashValue(Expr expr) {
  return llvm::hash_combine(expr->kind, expr->type, llvm::hash_combine_range(expr->operands),
                            llvm::hash_combine_range(expr->coefficients), expr->number, expr->value,
                            expr->attribute,
                            expr->name ? expr->name->getAsOpaquePointer() : nullptr);
}

bool ExprPool::ByContents::isEqual(Expr a, Expr b) {
  auto isSentinel = [](Expr expr) { return expr == getEmptyKey() || expr == getTombstoneKey(); };
  if (a == b || isSentinel(a) || isSentinel(b))
    return a == b;
  auto identity = [](Expr expr) {
    return std::tie(expr->kind, expr->type, expr->operands, expr->coefficients, expr->number,
                    expr->value, expr->attribute, expr->name, expr->bounds);
  };
  return identity(a) == identity(b);
}

Expr ExprPool::intern(ExprNode node) {
  if (auto found = interned.find(&node); found != interned.end())
    return *found;
  node.id = nodes.size();
  node.loops = node.is(Kind::Loop) ? loopBit(node.number) : 0;
  for (Expr operand : node.operands)
    node.loops |= operand->loops;
  Expr expr = &nodes.emplace_back(std::move(node));
  interned.insert(expr);
  return expr;
}

Expr ExprPool::loop(unsigned number) {
  return intern({.kind = Kind::Loop, .type = builder.getIndexType(), .number = number});
}

Expr ExprPool::index(const LinearForm &form) {
  if (form.constant == 0 && form.terms.size() == 1 && form.terms[0].second == 1)
    return form.terms[0].first;
  return intern({.kind = Kind::Linear,
                 .type = builder.getIndexType(),
                 .operands = SmallVector<Expr, 3>(llvm::make_first_range(form.terms)),
                 .coefficients = SmallVector<int64_t, 2>(llvm::make_second_range(form.terms)),
                 .number = form.constant});
}

Expr ExprPool::index(const Size &size) {
  LinearForm form(size.getOffset());
  for (const Size::Term &term : size.getTerms()) {
    Expr factors = integer(1);
    for (Value factor : term.factors)
      factors = multiply(factors, outer(factor));
    form.add(factors, term.coefficient);
  }
  return index(form);
}

Expr ExprPool::add(Expr a, Expr b, int64_t factor) {
  LinearForm form(a);
  form.add(b, factor);
  return index(form);
}

Expr ExprPool::multiply(Expr a, Expr b) { return apply<arith::MulIOp>({a, b}); }

Expr ExprPool::affine(AffineExpr expr, ArrayRef<Expr> dims, ArrayRef<Expr> symbols) {
  if (auto known = dyn_cast<AffineConstantExpr>(expr))
    return integer(known.getValue());
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return dims[dim.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return symbols[symbol.getPosition()];
  auto binary = cast<AffineBinaryOpExpr>(expr);
  Expr a = affine(binary.getLHS(), dims, symbols), b = affine(binary.getRHS(), dims, symbols);
  switch (expr.getKind()) {
  case AffineExprKind::Add:
    return add(a, b);
  case AffineExprKind::Mul:
    return multiply(a, b);
  case AffineExprKind::FloorDiv:
    return apply<arith::FloorDivSIOp>({a, b});
  case AffineExprKind::CeilDiv:
    return apply<arith::CeilDivSIOp>({a, b});
  default:
    return add(a, multiply(apply<arith::FloorDivSIOp>({a, b}), b), -1);
  }
}

Expr ExprPool::constant(TypedAttr value) {
  if (value.getType().isIndex())
    return integer(cast<IntegerAttr>(value).getInt());
  return intern({.kind = Kind::Constant, .type = value.getType(), .attribute = value});
}

Expr ExprPool::outer(Value value) {
  if (TypedAttr known;
      matchPattern(value, m_Constant(&known)) && isa<IntegerAttr, FloatAttr>(known))
    return constant(known);
  return intern({.kind = Kind::Outer, .type = value.getType(), .value = value});
}

Expr ExprPool::read(Value array, ArrayRef<Expr> indices, Bounds bounds, LocationAttr loc) {
  return intern({.kind = Kind::Read,
                 .type = cast<ShapedType>(array.getType()).getElementType(),
                 .operands = SmallVector<Expr, 3>(indices),
                 .value = array,
                 .bounds = bounds,
                 .loc = loc});
}

Expr ExprPool::apply(Operation *op, ArrayRef<Expr> operands) {
  // Without these promises no value is assumed finite, and a masked-off lane is never poison.
  NamedAttrList attributes(dyn_cast_if_present<DictionaryAttr>(op->getPropertiesAsAttribute()));
  attributes.erase("fastmath");
  attributes.erase("overflowFlags");
  attributes.erase("isExact");
  return apply(op->getName().getStringRef(), op->getResult(0).getType(), operands, op->getLoc(),
               attributes);
}

Expr ExprPool::apply(StringRef name, Type type, ArrayRef<Expr> operands, LocationAttr loc,
                     ArrayRef<NamedAttribute> attributes) {
  return simplifyAndIntern({.kind = Kind::Apply,
                            .type = type,
                            .operands = SmallVector<Expr, 3>(operands),
                            .attribute = builder.getDictionaryAttr(attributes),
                            .name = OperationName(name, getContext()),
                            .loc = loc});
}

Expr ExprPool::isBelow(Expr index, Expr limit) {
  auto below = arith::CmpIPredicateAttr::get(getContext(), arith::CmpIPredicate::ult);
  return apply(arith::CmpIOp::getOperationName(), builder.getI1Type(), {index, limit}, {},
               builder.getNamedAttr("predicate", below));
}

Expr ExprPool::simplifyAndIntern(ExprNode apply) {
  if (Expr simpler = simplify(apply))
    return simpler;
  if (apply.isOp<arith::AddFOp, arith::MulFOp>() && apply.operands[0]->id > apply.operands[1]->id)
    std::swap(apply.operands[0], apply.operands[1]);
  return intern(std::move(apply));
}

/// Every rule here keeps the bits of the result.
Expr ExprPool::simplify(const ExprNode &node) {
  ArrayRef<Expr> operands = node.operands;
  if (node.type.isIndex() && node.isOp<arith::AddIOp, arith::SubIOp>())
    return add(operands[0], operands[1], node.isOp<arith::AddIOp>() ? 1 : -1);
  if (node.isOp<arith::IndexCastOp>() && operands[0]->isOp<arith::IndexCastOp>() &&
      elementBytes(operands[0]->type) == 8 && operands[0]->operands[0]->type == node.type)
    return operands[0]->operands[0];
  if (node.isOp<arith::SelectOp>()) {
    if (std::optional<int64_t> condition = operands[0]->asInteger())
      return operands[*condition ? 1 : 2];
    return operands[1] == operands[2] ? operands[1] : nullptr;
  }
  if (node.isOp<arith::NegFOp>() && operands[0]->isOp<arith::NegFOp>())
    return operands[0]->operands[0];
  if (node.isOp<ScaleOp>()) {
    bool divides = !cast<DictionaryAttr>(node.attribute).empty();
    if (llvm::any_of(operands,
                     [](Expr e) { return e->asFloat() && e->asFloat()->isFiniteNonZero(); }))
      return divides ? apply<arith::DivFOp>(operands, node.loc)
                     : apply<arith::MulFOp>(operands, node.loc);
    if (operands[0]->isZero() || (!divides && operands[1]->isZero()))
      return zero(node.type);
  }
  if (node.isOp<arith::DivFOp>())
    if (std::optional<APFloat> divisor = operands[1]->asFloat())
      if (APFloat inverse = *divisor; divisor->getExactInverse(&inverse))
        return apply<arith::MulFOp>({operands[0], constant(FloatAttr::get(node.type, inverse))},
                                    node.loc);
  for (int side = 0; operands.size() == 2 && side < 2; ++side) {
    Expr known = operands[side], other = operands[1 - side];
    if (node.type.isIndex() && node.isOp<arith::MulIOp>() && known->asInteger())
      return add(integer(0), other, *known->asInteger());
    if (node.isOp<arith::MulFOp>() && known->asFloat() && known->asFloat()->isExactlyValue(1))
      return other;
    if (node.isOp<arith::AndIOp>() && known->asInteger() == -1)
      return other;
  }
  return foldConstants(node);
}

/// Only `arith` folds: libm's result for a `math` op may differ from that of our vector code.
Expr ExprPool::foldConstants(const ExprNode &node) {
  if (!isa_and_present<arith::ArithDialect>(node.name->getDialect()) ||
      !llvm::all_of(node.operands, [](Expr e) { return e->asInteger() || e->asFloat(); }))
    return nullptr;
  Block scratch;
  auto inScratch = OpBuilder(getContext());
  inScratch.setInsertionPointToEnd(&scratch);
  SmallVector<Attribute> constants;
  for (Expr operand : node.operands) {
    scratch.addArgument(operand->type, builder.getUnknownLoc());
    constants.push_back(operand->attribute ? operand->attribute
                                           : builder.getIndexAttr(operand->number));
  }
  Operation *op = emitApply(inScratch, &node, scratch.getArguments(), node.type).getDefiningOp();
  SmallVector<OpFoldResult> results;
  if (failed(op->fold(constants, results)) || results.empty())
    return nullptr;
  if (auto argument = dyn_cast<Value>(results[0]))
    return node.operands[cast<BlockArgument>(argument).getArgNumber()];
  auto folded = cast<Attribute>(results[0]);
  return isa<IntegerAttr, FloatAttr>(folded) ? constant(cast<TypedAttr>(folded)) : nullptr;
}

Expr ExprPool::withOperands(Expr expr, ArrayRef<Expr> operands) {
  if (operands == ArrayRef(expr->operands))
    return expr;
  if (expr->is(Kind::Linear)) {
    LinearForm form(expr->number);
    for (auto [operand, coefficient] : llvm::zip(operands, expr->coefficients))
      form.add(operand, coefficient);
    return index(form);
  }
  ExprNode node = *expr;
  node.operands.assign(operands);
  return node.is(Kind::Apply) ? simplifyAndIntern(std::move(node)) : intern(std::move(node));
}

void ExprPool::rewrite(MutableArrayRef<Expr> roots, function_ref<Expr(Expr)> visit) {
  llvm::SmallDenseMap<Expr, Expr, 32> rebuilt;
  for (Expr expr : subexpressions(roots)) {
    auto operands = llvm::map_to_vector<4>(expr->operands, [&](Expr e) { return rebuilt[e]; });
    Expr updated = withOperands(expr, operands);
    // A node that simplified to one of its operands has been visited as that operand.
    bool isOwnNode = updated->kind == expr->kind && !llvm::is_contained(operands, updated) &&
                     updated->name == expr->name;
    rebuilt[expr] = isOwnNode ? visit(updated) : updated;
  }
  for (Expr &root : roots)
    root = rebuilt[root];
}

void ExprPool::replace(MutableArrayRef<Expr> roots, const DenseMap<Expr, Expr> &replacements) {
  if (replacements.empty())
    return;
  DenseMap<Expr, Expr> rebuilt = replacements;
  for (Expr expr : subexpressions(roots)) {
    auto operands = llvm::map_to_vector<4>(expr->operands, [&](Expr e) { return rebuilt[e]; });
    if (!replacements.contains(expr))
      rebuilt[expr] = withOperands(expr, operands);
  }
  for (Expr &root : roots)
    root = rebuilt[root];
}

void ExprPool::substitute(MutableArrayRef<Expr> roots, ArrayRef<Expr> loops) {
  if (llvm::all_of(llvm::enumerate(loops), [&](auto e) { return e.value() == loop(e.index()); }))
    return;
  rewrite(roots, [&](Expr expr) { return expr->is(Kind::Loop) ? loops[expr->number] : expr; });
}

} // namespace mlir::ad::codegen
