#ifndef AD_UPSTREAM_INTERLEAVEDSTORES_H
#define AD_UPSTREAM_INTERLEAVEDSTORES_H

#include "llvm/IR/Function.h"

namespace mlir::ad {

/// Hides from the code generator each stored shuffle that has unused lanes.
void freezeStoredShuffles(llvm::Function &function);

} // namespace mlir::ad

#endif // AD_UPSTREAM_INTERLEAVEDSTORES_H
