#ifndef AD_PIPELINE_HELP_H
#define AD_PIPELINE_HELP_H

#include "llvm/Support/raw_ostream.h"

namespace mlir::ad {

/// What `ad-opt --help` prints. The passes must have been registered.
void printHelp();

void printVersion(llvm::raw_ostream &stream);

} // namespace mlir::ad

#endif // AD_PIPELINE_HELP_H
