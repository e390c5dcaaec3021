#ifndef AD_TRANSFORMS_DERIVE_H
#define AD_TRANSFORMS_DERIVE_H

#include "AD/Transforms/Passes.h"

namespace mlir::ad {

/// The function that the option `func` of a pass names. Null after an error.
func::FuncOp findFunction(ModuleOp module, StringRef name, StringRef pass);

/// `derive`, with the function, the mode and `wrt` as the command line spells them.
LogicalResult deriveByName(ModuleOp module, StringRef name, StringRef mode,
                           ArrayRef<std::string> wrt, std::optional<int64_t> result);

} // namespace mlir::ad

#endif // AD_TRANSFORMS_DERIVE_H
