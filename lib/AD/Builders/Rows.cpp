#include "AD/Builders/Rows.h"

#include "AD/Analysis/Constants.h"
#include "AD/Builders/Values.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::ad;

Sizes ad::getRowSizes(OpBuilder &builder, Value value) {
  if (auto vector = dyn_cast<VectorType>(value.getType()))
    return getAsIndexOpFoldResult(builder.getContext(), vector.getShape());
  return getSizes(builder, value);
}

Value ad::vectorToTensor(ImplicitLocOpBuilder &builder, Value value) {
  auto type = dyn_cast<VectorType>(value.getType());
  if (!type)
    return value;
  SmallVector<int64_t> strides = computeStrides(type.getShape());
  SmallVector<Value> elements;
  for (int64_t position = 0; position < type.getNumElements(); ++position)
    elements.push_back(vector::ExtractOp::create(builder, value, delinearize(position, strides)));
  return tensor::FromElementsOp::create(
      builder, RankedTensorType::get(type.getShape(), type.getElementType()), elements);
}

Value ad::tensorToVector(ImplicitLocOpBuilder &builder, Value tensor, Type type) {
  auto vector = dyn_cast<VectorType>(type);
  if (!vector)
    return tensor;
  SmallVector<int64_t> strides = computeStrides(vector.getShape());
  SmallVector<Value> elements;
  for (int64_t position = 0; position < vector.getNumElements(); ++position) {
    SmallVector<Value> indices = llvm::map_to_vector(
        delinearize(position, strides), [&](int64_t i) { return Index(builder, i).getValue(); });
    elements.push_back(tensor::ExtractOp::create(builder, tensor, indices));
  }
  return vector::FromElementsOp::create(builder, vector, elements);
}

namespace {
/// The slice that holds one row.
struct RowSlice {
  RowSlice(Builder &builder, OpFoldResult row, ShapedType type, ArrayRef<OpFoldResult> rowSizes)
      : offsets(type.getRank() + 1, builder.getIndexAttr(0)),
        strides(type.getRank() + 1, builder.getIndexAttr(1)), sizes(strides) {
    offsets.front() = row;
    llvm::copy(rowSizes, sizes.begin() + 1);
  }
  Sizes offsets, strides, sizes;
};
} // namespace

Value ad::readRow(ImplicitLocOpBuilder &builder, Value rows, OpFoldResult row, Type type) {
  auto shaped = dyn_cast<ShapedType>(type);
  if (!shaped)
    return tensor::ExtractOp::create(builder, rows, Index(builder, row).getValue());
  Sizes sizes;
  for (int64_t dim = 0; dim < shaped.getRank(); ++dim)
    sizes.push_back(getSize(builder, rows, dim + 1));
  if (llvm::any_of(sizes, isZeroInteger))
    return createEmpty(builder, type, sizes);
  RowSlice slice(builder, row, shaped, sizes);
  Value tensor =
      tensor::ExtractSliceOp::create(builder, getTensorType(sizes, shaped.getElementType()), rows,
                                     slice.offsets, slice.sizes, slice.strides);
  return isa<VectorType>(type) ? tensorToVector(builder, tensor, type)
                               : castTo(builder, tensor, type);
}

Value ad::writeRow(ImplicitLocOpBuilder &builder, Value rows, OpFoldResult row, Value value) {
  if (!isa<ShapedType>(value.getType()))
    return tensor::InsertOp::create(builder, value, rows, Index(builder, row).getValue());
  value = vectorToTensor(builder, value);
  Sizes sizes = getSizes(builder, value);
  if (llvm::any_of(sizes, isZeroInteger))
    return rows;
  RankedTensorType type = getTensorType(sizes, getElementTypeOrSelf(value));
  RowSlice slice(builder, row, type, sizes);
  return tensor::InsertSliceOp::create(builder, castTo(builder, value, type), rows, slice.offsets,
                                       slice.sizes, slice.strides);
}

Value ad::repeat(ImplicitLocOpBuilder &builder, Value value, OpFoldResult count,
                 RankedTensorType type) {
  value = vectorToTensor(builder, value);
  Sizes sizes = getSizes(builder, value);
  sizes.insert(sizes.begin(), count);
  if (TypedAttr constant = getSplatConstant(value))
    return createFilled(builder, type, sizes, arith::ConstantOp::create(builder, constant));
  if (!isa<RankedTensorType>(value.getType()))
    return createFilled(builder, type, sizes, value);
  return linalg::BroadcastOp::create(builder, value, createEmpty(builder, type, sizes),
                                     ArrayRef<int64_t>{0})
      ->getResult(0);
}
