// What is known of the sizes of tensors.

#ifndef AD_ANALYSIS_SHAPES_H
#define AD_ANALYSIS_SHAPES_H

#include "mlir/IR/OpDefinition.h"

namespace mlir::ad {

/// Where a size comes from: a known `size`, or else dimension `dim` of `tensor`.
struct SizeSource {
  OpFoldResult size;
  Value tensor;
  int64_t dim = 0;
};

/// Follows a size back through the ops and loops that keep it. Emits nothing.
SizeSource traceSize(Value tensor, int64_t dim);

/// The dimension that `size` is a `tensor.dim` of, or else `size` itself.
SizeSource getSizeSource(OpFoldResult size);

bool hasDynamicSize(Type type);

/// Whether a tensor has a static size of 0.
bool isEmptyTensor(Type type);

} // namespace mlir::ad

#endif // AD_ANALYSIS_SHAPES_H
