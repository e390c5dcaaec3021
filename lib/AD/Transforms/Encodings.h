#ifndef AD_TRANSFORMS_ENCODINGS_H
#define AD_TRANSFORMS_ENCODINGS_H

#include "AD/Analysis/Flow.h"

namespace mlir::ad {

/// Makes each active op that has a rule of ours work on tensors without an encoding, between casts.
/// Loops, calls and the ops of other dialects keep their types. Returns whether anything changed.
bool castAwayEncodings(func::FuncOp function, const Reached &active);

} // namespace mlir::ad

#endif // AD_TRANSFORMS_ENCODINGS_H
