// The scans, scatters and sorts of torch-mlir's `tm_tensor` and of IREE's `iree_linalg_ext`.

#ifndef AD_IMPORT_FOREIGN_H
#define AD_IMPORT_FOREIGN_H

#include "mlir/IR/Operation.h"

namespace mlir::ad {

bool isInForeignDialect(Operation *op);

/// Replaces each such op that is well formed by ops of upstream and of our dialect. With
/// `keepsRegistered`, an op stays if the compiler that we run in knows it.
void importForeignOps(Operation *root, bool keepsRegistered);

} // namespace mlir::ad

#endif // AD_IMPORT_FOREIGN_H
