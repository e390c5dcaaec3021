// Zeros, sums and conversions of values of any type that has tangents.

#ifndef AD_BUILDERS_VALUES_H
#define AD_BUILDERS_VALUES_H

namespace mlir::ad {

/// A scalar, or a vector or static tensor of equal elements.
Value createConstant(ImplicitLocOpBuilder &builder, Type type, double value);

Value createEmpty(ImplicitLocOpBuilder &builder, Type type, ArrayRef<OpFoldResult> sizes);
Value createFilled(ImplicitLocOpBuilder &builder, Type type, ArrayRef<OpFoldResult> sizes,
                   Value element);

/// `sizes` is empty unless the type is a tensor.
Value createZero(ImplicitLocOpBuilder &builder, Type type, ArrayRef<OpFoldResult> sizes = {});
Value createZeroLike(ImplicitLocOpBuilder &builder, Value value);

/// Either may be null, for zero. A sum of tensors has `lhs` as its destination.
Value createSum(ImplicitLocOpBuilder &builder, Value lhs, Value rhs);

/// The type itself, or the storage type of a `DifferentiableType`.
Type getStorageType(Type type);
/// Converts a value to that type and back. Neither changes a value of a builtin type.
Value toStorage(ImplicitLocOpBuilder &builder, Value value);
Value fromStorage(ImplicitLocOpBuilder &builder, Value stored, Type type);

/// Converts between float types, or between complex ones, keeping the shape.
Value convertElements(ImplicitLocOpBuilder &builder, Value value, Type element);

/// The type that sums of an element type accumulate in: f32 for anything narrower.
Type getAccumulatorType(Type element);

/// Changes which sizes of a tensor are static, or does nothing if it has the type.
Value castTo(ImplicitLocOpBuilder &builder, Value value, Type type);

/// The same elements in row-major order, in another shape.
Value createReshape(ImplicitLocOpBuilder &builder, Value tensor, RankedTensorType type,
                    ArrayRef<OpFoldResult> sizes);

/// The same for a shape that only splits dimensions, into the given groups.
Value createExpansion(ImplicitLocOpBuilder &builder, Value tensor, RankedTensorType type,
                      ArrayRef<SmallVector<int64_t, 2>> groups, ArrayRef<OpFoldResult> sizes);

/// Applies `body` to each element. Operands that are not tensors are passed to it as they are.
SmallVector<Value> mapElements(ImplicitLocOpBuilder &builder, ValueRange operands,
                               TypeRange resultTypes,
                               function_ref<SmallVector<Value>(ValueRange)> body);

/// An `ad.scatter_add`, whose region `getPosition` emits from the position of an update.
Value createScatterAdd(ImplicitLocOpBuilder &builder, Value updates, Value destination,
                       function_ref<SmallVector<Value>(ValueRange)> getPosition);

/// Dimension `i` of the result is dimension `order[i]` of the tensor.
Value permute(ImplicitLocOpBuilder &builder, Value tensor, ArrayRef<int64_t> order);

/// Makes a dimension the first, and keeps the order of the others.
Value moveToFront(ImplicitLocOpBuilder &builder, Value tensor, int64_t dim);

} // namespace mlir::ad

#endif // AD_BUILDERS_VALUES_H
