// What counts as a product, and as a matrix product, for the rules and the back end alike.

#ifndef AD_ANALYSIS_PRODUCTS_H
#define AD_ANALYSIS_PRODUCTS_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::ad {

/// Whether the op multiplies two real numbers, with or without the strong zero.
bool isProduct(Operation *op);
/// Whether the op divides its first operand by its second.
bool isQuotient(Operation *op);

/// The roles of the loops of `c += a * b`. Each set has a bit for each loop that is not of size 1.
struct ProductLoops {
  /// Takes all loops, and those that each of the three positions depends on.
  ProductLoops(uint64_t all, uint64_t a, uint64_t b, uint64_t c)
      : rows(all & c & a & ~b), columns(all & c & b & ~a), sums(all & ~c) {}

  /// Both factors are then used many times, as in a convolution, and unlike in a dot product.
  bool isMatrixProduct() const { return rows && columns && sums; }

  uint64_t rows, columns, sums;
};

/// The two elements of operands of `op` that `term` is the product of, perhaps after widening.
std::optional<std::array<BlockArgument, 2>> getFactors(linalg::LinalgOp op, Value term);

/// Whether `op`, which adds `term` into its one result, is a matrix product.
bool isMatrixProduct(linalg::LinalgOp op, Value term);

} // namespace mlir::ad

#endif // AD_ANALYSIS_PRODUCTS_H
