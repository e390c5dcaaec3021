#ifndef AD_TRANSFORMS_DEADCODE_H
#define AD_TRANSFORMS_DEADCODE_H

#include "AD/Analysis/Calls.h"

namespace mlir::ad {

/// Erases the ops, the loop carries and the branch results that nothing needs. Unlike upstream's
/// patterns it sees carries that only feed themselves, such as an unread stack of residuals.
void eraseDeadCode(func::FuncOp function, CallGraph &calls);

} // namespace mlir::ad

#endif // AD_TRANSFORMS_DEADCODE_H
