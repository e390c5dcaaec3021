#ifndef AD_UPSTREAM_LONGBLOCKS_H
#define AD_UPSTREAM_LONGBLOCKS_H

#include "llvm/IR/Function.h"

namespace mlir::ad {

/// Keeps the time to compile straight-line code in proportion to its length.
void cutLongBlocks(llvm::Function &function);

} // namespace mlir::ad

#endif // AD_UPSTREAM_LONGBLOCKS_H
