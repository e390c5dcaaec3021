// The tracer writes text and never reads it. It marks what should happen to a function or a call,
// and this does it once the text is IR.

#ifndef AD_PYTHON_MARKS_H
#define AD_PYTHON_MARKS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad::python {

/// Carries out these marks, and removes them:
/// - `traced.inline`, on a call: the callee's body takes its place, so that the passes see each
/// loop whole.
/// - `traced.silent`, on a function: it makes no call to the host that is only there for its
/// effect.
/// - `traced.pruned`, on a function: it keeps no op that its results do not need.
/// Returns whether some function may have lost its last use.
bool applyMarks(ModuleOp module);

} // namespace mlir::ad::python

#endif // AD_PYTHON_MARKS_H
