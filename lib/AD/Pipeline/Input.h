// Users' files, on their way to MLIR's parser.

#ifndef AD_PIPELINE_INPUT_H
#define AD_PIPELINE_INPUT_H

#include "mlir/IR/DialectRegistry.h"
#include "llvm/Support/Error.h"

namespace mlir::ad {

/// Drops a byte-order mark. Refuses UTF-16, and brackets that nest so deep that the parser would
/// overflow its stack. The message starts with the place.
llvm::Expected<StringRef> prepareInput(StringRef contents, StringRef fileName);

/// The `main` of `ad-opt`: that of `mlir-opt`, on prepared input.
int runOptTool(int argc, char **argv, DialectRegistry &registry);

} // namespace mlir::ad

#endif // AD_PIPELINE_INPUT_H
