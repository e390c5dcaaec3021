// Differentiation and the back end together.

#ifndef AD_PIPELINE_H
#define AD_PIPELINE_H

#include "AD/Codegen/Passes.h"
#include "AD/Transforms/Passes.h"

namespace mlir::ad {

/// Registers `--ad-pipeline`, `--ad-compile`, and the passes of both halves.
void registerPasses();

} // namespace mlir::ad

#endif // AD_PIPELINE_H
