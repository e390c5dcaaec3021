#ifndef AD_UPSTREAM_SPECULATION_H
#define AD_UPSTREAM_SPECULATION_H

#include "mlir/IR/Operation.h"

namespace mlir::ad {

/// Whether the op may run where the program would not run it. Upstream's `isPure` also says so of
/// a remainder, which faults if its divisor is 0.
bool isSafeToSpeculate(Operation *op);

} // namespace mlir::ad

#endif // AD_UPSTREAM_SPECULATION_H
