// `exp(-2|x|)`, of which the slope of `tanh` is made. Any back end can run its ops. Ours knows
// them again, and shares their work with `tanh(x)`.

#ifndef AD_BUILDERS_DECAY_H
#define AD_BUILDERS_DECAY_H

#include "AD/Builders/Scalars.h"

namespace mlir::ad {

Scalar createDecay(Scalar x);

/// The `x` for which `exponential` is what `createDecay` emits, or null.
Value matchDecay(Operation *exponential);

} // namespace mlir::ad

#endif // AD_BUILDERS_DECAY_H
