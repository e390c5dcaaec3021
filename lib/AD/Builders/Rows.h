// Tensors whose rows are scalars, vectors or tensors: batches and tapes.

#ifndef AD_BUILDERS_ROWS_H
#define AD_BUILDERS_ROWS_H

#include "AD/Builders/Sizes.h"

namespace mlir::ad {

/// Element `row` along the first dimension, as a scalar, vector or tensor of the given type.
Value readRow(ImplicitLocOpBuilder &builder, Value rows, OpFoldResult row, Type type);
Value writeRow(ImplicitLocOpBuilder &builder, Value rows, OpFoldResult row, Value value);

/// A tensor of `type`, each of whose `count` rows is the value.
Value repeat(ImplicitLocOpBuilder &builder, Value value, OpFoldResult count, RankedTensorType type);

/// The sizes of a tensor or a vector, or none for a scalar.
Sizes getRowSizes(OpBuilder &builder, Value value);

/// Converts a vector to a tensor of its shape, and back. Anything else is returned as it is.
Value vectorToTensor(ImplicitLocOpBuilder &builder, Value value);
Value tensorToVector(ImplicitLocOpBuilder &builder, Value tensor, Type type);

} // namespace mlir::ad

#endif // AD_BUILDERS_ROWS_H
