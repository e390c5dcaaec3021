// Says what a tensor op computes, as nests.

#ifndef AD_CODEGEN_FUSION_DESCRIBE_H
#define AD_CODEGEN_FUSION_DESCRIBE_H

#include "Fusion/NestProgram.h"

namespace mlir::ad::codegen {

/// A nest with one write. The write names the result of the op that it contributes to.
struct Description {
  Nest nest;
  /// What the result starts as. For all but the first nest of a result it is the one before.
  Value destination = {};
};

/// Null if no nest can express `op`. The IR does not change.
std::optional<SmallVector<Description, 1>> describe(NestProgram &program, Operation *op);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_FUSION_DESCRIBE_H
