// Finds the elements that a loop adds to again and again.

#ifndef AD_CODEGEN_EMIT_REVISITS_H
#define AD_CODEGEN_EMIT_REVISITS_H

#include "Emit/Iteration.h"
#include "Emit/Sums.h"

namespace mlir::ad::codegen {

/// A box around what write number `position` reaches while the loops `inside` run from `iteration`.
/// Null if no such box is known that is safe from other tasks.
std::optional<MemorySum> findRevisited(StageEmitter &stage, size_t position,
                                       ArrayRef<unsigned> inside, const Iteration &iteration);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_EMIT_REVISITS_H
