#include "AD/Builders/Sizes.h"

#include "AD/Analysis/Shapes.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ad;

Value Index::getValue() const {
  return getValueOrCreateConstantIndexOp(*builder, builder->getLoc(), value);
}

std::optional<int64_t> Index::getConstant() const { return getConstantIntValue(value); }

template <typename Op>
Index Index::apply(OpFoldResult other) const {
  Value lhs = getValue(), rhs = Index(*builder, other).getValue();
  return {*builder, getAsOpFoldResult(builder->createOrFold<Op>(lhs, rhs))};
}

Index Index::operator+(OpFoldResult other) const { return apply<arith::AddIOp>(other); }
Index Index::operator-(OpFoldResult other) const { return apply<arith::SubIOp>(other); }
Index Index::operator*(OpFoldResult other) const { return apply<arith::MulIOp>(other); }
Index Index::min(OpFoldResult other) const { return apply<arith::MinSIOp>(other); }
Index Index::max(OpFoldResult other) const { return apply<arith::MaxSIOp>(other); }

Index Index::ceilDiv(OpFoldResult other) const {
  if (isOneInteger(other))
    return *this;
  return (*this + (Index(*builder, other) - 1)).apply<arith::DivUIOp>(other);
}

OpFoldResult ad::getSize(OpBuilder &builder, Value tensor, int64_t dim) {
  SizeSource source = traceSize(tensor, dim);
  if (source.size)
    return source.size;
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointAfterValue(source.tensor);
  return tensor::DimOp::create(builder, tensor.getLoc(), source.tensor, source.dim).getResult();
}

Sizes ad::getSizes(OpBuilder &builder, Value value) {
  Sizes sizes;
  if (auto type = dyn_cast<RankedTensorType>(value.getType()))
    for (int64_t dim = 0; dim < type.getRank(); ++dim)
      sizes.push_back(getSize(builder, value, dim));
  return sizes;
}

SmallVector<Value> ad::getDynamicSizes(ImplicitLocOpBuilder &builder, Type type,
                                       ArrayRef<OpFoldResult> sizes) {
  SmallVector<Value> dynamic;
  for (auto [dim, size] : llvm::enumerate(sizes))
    if (cast<ShapedType>(type).isDynamicDim(dim))
      dynamic.push_back(Index(builder, size).getValue());
  return dynamic;
}

RankedTensorType ad::getTensorType(ArrayRef<OpFoldResult> sizes, Type element) {
  return RankedTensorType::get(decomposeMixedValues(sizes).first, element);
}
