// Most steps of a stencil lie far from the border, where its tests and masks can be left out.

#ifndef AD_CODEGEN_EMIT_INTERIOR_H
#define AD_CODEGEN_EMIT_INTERIOR_H

#include "Model/LoopSpace.h"

namespace mlir::ad::codegen {

/// The box of iterations in which each index that depends on one loop alone is in its range.
struct Interior {
  Interior(ExprPool &pool, const Nest &nest, const LoopSpace &space);

  /// True if `0 <= index < limit` throughout the box.
  bool holds(Expr index, const Size &limit) const {
    return llvm::is_contained(tests, std::pair(index, limit));
  }

  /// For each loop, its first counter in the box and the one past its last.
  SmallVector<std::pair<int64_t, int64_t>> spans;
  /// The loops whose spans are not whole.
  LoopSet narrowed = 0;
  SmallVector<std::pair<Expr, Size>> tests;

private:
  void add(Expr index, const Size &limit, const Nest &nest);
};

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_EMIT_INTERIOR_H
