// What it takes to find and compress the pattern of a sparse Jacobian.

#ifndef AD_JACOBIANS_SPARSITY_H
#define AD_JACOBIANS_SPARSITY_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::ad {

/// Rewrites a derived function, which holds no request and is linear in the arguments `linear`,
/// so that nothing cancels. For seeds of 0 and 1, an element of a result is then positive if it
/// depends on a seed of 1 for some value of the arguments `unknown`, and otherwise 0.
///
/// Where a position or a trip count depends on `unknown`, every result of that op is taken to
/// depend on all of its inputs.
LogicalResult convertToDependence(func::FuncOp function, ArrayRef<int64_t> linear,
                                  ArrayRef<int64_t> unknown);

/// Greedily gives each column a color, so that no row has two of one color. The entries of row `r`
/// are `columns[starts[r]]` up to `columns[starts[r + 1]]`.
std::vector<int64_t> colorColumns(ArrayRef<int64_t> starts, ArrayRef<int64_t> columns,
                                  int64_t columnCount);

} // namespace mlir::ad

#endif // AD_JACOBIANS_SPARSITY_H
