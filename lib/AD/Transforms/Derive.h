#ifndef AD_TRANSFORMS_DERIVE_H
#define AD_TRANSFORMS_DERIVE_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad {

/// `derive`, with the function and the mode as the command line spells them.
LogicalResult deriveByName(ModuleOp module, StringRef name, StringRef mode,
                           std::optional<ArrayRef<int64_t>> wrt);

} // namespace mlir::ad

#endif // AD_TRANSFORMS_DERIVE_H
