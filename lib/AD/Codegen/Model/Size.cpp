#include "Model/Size.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <algorithm>
#include <cmath>

namespace mlir::ad::codegen {
namespace {

constexpr double typicalDynamicSize = 256;
/// Deeper arithmetic stays an unknown, which bounds both the recursion and the polynomial.
constexpr int parseDepth = 5;

// Index arithmetic wraps around, and so does this.
int64_t wrappingAdd(int64_t a, int64_t b) { return int64_t(uint64_t(a) + uint64_t(b)); }
int64_t wrappingMul(int64_t a, int64_t b) { return int64_t(uint64_t(a) * uint64_t(b)); }

Size parseValue(Value value, int depth);

std::optional<Size> parseAffine(AffineExpr expr, affine::AffineApplyOp op, int depth) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return Size(constant.getValue());
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return parseValue(op.getDimOperands()[dim.getPosition()], depth);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return parseValue(op.getSymbolOperands()[symbol.getPosition()], depth);
  if (expr.getKind() != AffineExprKind::Add && expr.getKind() != AffineExprKind::Mul)
    return std::nullopt;
  auto binary = cast<AffineBinaryOpExpr>(expr);
  std::optional<Size> a = parseAffine(binary.getLHS(), op, depth);
  std::optional<Size> b = parseAffine(binary.getRHS(), op, depth);
  if (!a || !b)
    return std::nullopt;
  return expr.getKind() == AffineExprKind::Add ? *a + *b : *a * *b;
}

Size parseValue(Value value, int depth) {
  Operation *op = value.getDefiningOp();
  if (!op || depth == 0)
    return Size(value);
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
    return parseAffine(apply.getMap().getResult(0), apply, depth - 1).value_or(Size(value));
  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op))
    return Size(value);
  Size a = parseValue(op->getOperand(0), depth - 1), b = parseValue(op->getOperand(1), depth - 1);
  if (isa<arith::MulIOp>(op))
    return a.getTerms().size() * b.getTerms().size() > 4 ? Size(value) : a * b;
  return isa<arith::AddIOp>(op) ? a + b : a - b;
}

} // namespace

Size::Size(Value value) {
  if (std::optional<int64_t> known = getConstantIntValue(value))
    offset = *known;
  else
    terms.push_back({1, {value}});
}

Size Size::parse(OpFoldResult value) {
  if (auto dynamic = dyn_cast<Value>(value))
    return parseValue(dynamic, parseDepth);
  return *getConstantIntValue(value);
}

Value Size::asValue() const {
  bool isValue =
      offset == 0 && terms.size() == 1 && terms[0].coefficient == 1 && terms[0].factors.size() == 1;
  return isValue ? terms[0].factors[0] : Value();
}

double Size::estimate() const {
  double total = double(offset);
  for (const Term &term : terms)
    total += std::abs(double(term.coefficient)) * std::pow(typicalDynamicSize, term.factors.size());
  return isStatic() ? std::abs(total) : std::max(total, typicalDynamicSize / 2);
}

Size Size::substitute(function_ref<Size(Value)> replacement) const {
  Size result = offset;
  for (const Term &term : terms) {
    Size replaced = term.coefficient;
    for (Value factor : term.factors)
      replaced *= replacement(factor);
    result += replaced;
  }
  return result;
}

Value Size::materialize(OpBuilder &builder, Location loc, Type type) const {
  auto number = [&](int64_t value) -> Value {
    return arith::ConstantOp::create(builder, loc, builder.getIntegerAttr(type, value));
  };
  Value sum;
  for (const Term &term : terms) {
    Value result = term.coefficient == 1 ? Value() : number(term.coefficient);
    for (Value factor : term.factors) {
      if (factor.getType() != type)
        factor = arith::IndexCastOp::create(builder, loc, type, factor);
      result = result ? arith::MulIOp::create(builder, loc, factor, result) : factor;
    }
    sum = sum ? arith::AddIOp::create(builder, loc, sum, result) : result;
  }
  if (!sum)
    return number(offset);
  return offset == 0 ? sum : arith::AddIOp::create(builder, loc, sum, number(offset));
}

void Size::add(const Term &term) {
  if (term.factors.empty()) {
    offset = wrappingAdd(offset, term.coefficient);
    return;
  }
  auto *like = llvm::find_if(terms, [&](const Term &other) {
    return std::ranges::is_permutation(other.factors, term.factors);
  });
  if (like == terms.end()) {
    if (term.coefficient != 0)
      terms.push_back(term);
    return;
  }
  like->coefficient = wrappingAdd(like->coefficient, term.coefficient);
  if (like->coefficient == 0)
    terms.erase(like);
}

Size operator+(Size a, const Size &b) {
  a.offset = wrappingAdd(a.offset, b.offset);
  for (const Size::Term &term : b.terms)
    a.add(term);
  return a;
}

Size operator*(const Size &a, const Size &b) {
  Size result = wrappingMul(a.offset, b.offset);
  for (const Size::Term &x : a.terms) {
    for (const Size::Term &y : b.terms) {
      Size::Term term{wrappingMul(x.coefficient, y.coefficient), x.factors};
      llvm::append_range(term.factors, y.factors);
      result.add(term);
    }
    result.add({wrappingMul(x.coefficient, b.offset), x.factors});
  }
  for (const Size::Term &y : b.terms)
    result.add({wrappingMul(y.coefficient, a.offset), y.factors});
  return result;
}

bool operator==(const Size &a, const Size &b) {
  return a.offset == b.offset && a.terms.size() == b.terms.size() &&
         (a.isStatic() || (a - b).isStatic());
}

Size product(ArrayRef<Size> sizes) {
  Size result = 1;
  for (const Size &size : sizes)
    result *= size;
  return result;
}

Shape rowMajorStrides(ArrayRef<Size> sizes) {
  Shape strides(sizes.size(), 1);
  for (int dim = int(sizes.size()) - 2; dim >= 0; --dim)
    strides[dim] = strides[dim + 1] * sizes[dim + 1];
  return strides;
}

Shape shapeWith(ShapedType type, ArrayRef<Size> dynamicSizes) {
  Shape shape;
  for (int64_t size : type.getShape())
    shape.push_back(ShapedType::isDynamic(size) ? dynamicSizes.consume_front() : Size(size));
  return shape;
}

SmallVector<Value> materializeDynamicSizes(OpBuilder &builder, Location loc, ShapedType type,
                                           ArrayRef<Size> shape) {
  SmallVector<Value> sizes;
  for (auto [dim, size] : llvm::enumerate(shape))
    if (type.isDynamicDim(dim))
      sizes.push_back(size.materialize(builder, loc, builder.getIndexType()));
  return sizes;
}

int64_t elementBytes(Type element) {
  if (auto complex = dyn_cast<ComplexType>(element))
    return 2 * elementBytes(complex.getElementType());
  if (auto vector = dyn_cast<VectorType>(element))
    return vector.getNumElements() / vector.getShape().back() *
           llvm::PowerOf2Ceil(vector.getShape().back() * elementBytes(vector.getElementType()));
  if (element.isIntOrFloat())
    return llvm::PowerOf2Ceil(llvm::divideCeil(element.getIntOrFloatBitWidth(), 8));
  return sizeof(int64_t);
}

} // namespace mlir::ad::codegen
