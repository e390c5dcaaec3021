// Bounds on the integers that a nest computes, which make clamps and checks of indices needless.

#ifndef AD_CODEGEN_FUSION_RANGES_H
#define AD_CODEGEN_FUSION_RANGES_H

#include "Model/Nest.h"

namespace mlir::ad::codegen {

/// Signed, with both ends included.
struct Range {
  int64_t low, high;
  Range join(const Range &other) const {
    return {std::min(low, other.low), std::max(high, other.high)};
  }
};

class RangeFinder {
public:
  RangeFinder(const Nest &nest, const DenseMap<Value, Range> &arrays)
      : sizes(nest.sizes), arrays(arrays) {}

  /// For an integer or an index.
  Range of(Expr expr);
  bool isBelow(Expr index, const Size &limit);
  /// What the comparison, minimum or maximum `expr` always is, or else `expr`.
  Expr decide(ExprPool &pool, Expr expr);

private:
  std::optional<Range> find(Expr expr);

  Shape sizes;
  const DenseMap<Value, Range> &arrays;
  DenseMap<Expr, Range> known;
};

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_FUSION_RANGES_H
