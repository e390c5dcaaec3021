#ifndef AD_IMPORT_FOREIGNDIALECTS_H
#define AD_IMPORT_FOREIGNDIALECTS_H

#include "mlir/IR/DialectRegistry.h"

namespace mlir::ad {

/// Lets a context parse `tm_tensor` and `iree_linalg_ext`. A compiler that links either of those
/// dialects must not call this.
void registerForeignDialects(DialectRegistry &registry);

} // namespace mlir::ad

#endif // AD_IMPORT_FOREIGNDIALECTS_H
