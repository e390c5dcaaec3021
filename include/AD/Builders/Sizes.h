// The sizes of tensors, and arithmetic on them that folds.

#ifndef AD_BUILDERS_SIZES_H
#define AD_BUILDERS_SIZES_H

#include "mlir/IR/Builders.h"

namespace mlir::ad {

using Sizes = SmallVector<OpFoldResult>;

/// An index that emits ops only where it is not a constant.
class Index {
public:
  Index(ImplicitLocOpBuilder &builder, OpFoldResult value) : builder(&builder), value(value) {}
  Index(ImplicitLocOpBuilder &builder, int64_t value)
      : builder(&builder), value(builder.getIndexAttr(value)) {}

  operator OpFoldResult() const { return value; }
  Value getValue() const;
  std::optional<int64_t> getConstant() const;

  Index operator+(OpFoldResult other) const;
  Index operator-(OpFoldResult other) const;
  Index operator*(OpFoldResult other) const;
  Index min(OpFoldResult other) const;
  Index max(OpFoldResult other) const;
  /// Of a number that is not negative, by a positive one.
  Index ceilDiv(OpFoldResult other) const;

  Index operator+(int64_t other) const { return *this + builder->getIndexAttr(other); }
  Index operator-(int64_t other) const { return *this - builder->getIndexAttr(other); }
  Index operator*(int64_t other) const { return *this * builder->getIndexAttr(other); }
  Index min(int64_t other) const { return min(builder->getIndexAttr(other)); }
  Index max(int64_t other) const { return max(builder->getIndexAttr(other)); }
  Index ceilDiv(int64_t other) const { return ceilDiv(builder->getIndexAttr(other)); }

private:
  template <typename Op>
  Index apply(OpFoldResult other) const;

  ImplicitLocOpBuilder *builder;
  OpFoldResult value;
};

/// A size, by `tensor.dim` at the earliest point if at all, so that asking for it neither keeps a
/// tensor alive nor varies in a loop.
OpFoldResult getSize(OpBuilder &builder, Value tensor, int64_t dim);

/// Empty for a value that is not a tensor.
Sizes getSizes(OpBuilder &builder, Value value);

/// The sizes that `type` leaves dynamic.
SmallVector<Value> getDynamicSizes(ImplicitLocOpBuilder &builder, Type type,
                                   ArrayRef<OpFoldResult> sizes);

RankedTensorType getTensorType(ArrayRef<OpFoldResult> sizes, Type element);

} // namespace mlir::ad

#endif // AD_BUILDERS_SIZES_H
