// What the indexing maps of a structured op say.

#ifndef AD_ANALYSIS_STRUCTURED_H
#define AD_ANALYSIS_STRUCTURED_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

#include <map>

namespace mlir::ad {

/// An index that is a constant plus multiples of loop indices.
struct LinearIndex {
  static std::optional<LinearIndex> match(AffineExpr expression);

  std::map<unsigned, int64_t> strides;
  int64_t offset = 0;
};

/// Whether the op writes each element of that destination exactly once.
bool writesEachElementOnce(linalg::LinalgOp op, OpOperand *init);

} // namespace mlir::ad

#endif // AD_ANALYSIS_STRUCTURED_H
