#ifndef AD_UPSTREAM_CANONICALIZER_H
#define AD_UPSTREAM_CANONICALIZER_H

#include "mlir/Pass/Pass.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::ad {

/// `--canonicalize`, without those patterns of MLIR 22 that change a program's results.
std::unique_ptr<Pass> createSoundCanonicalizerPass(const GreedyRewriteConfig &config = {});

} // namespace mlir::ad

#endif // AD_UPSTREAM_CANONICALIZER_H
