// Loads and stores of every second element, as the parts of an array of complex numbers need.
// Shuffles of whole registers are several times as fast as a gather or a scatter.

#ifndef AD_CODEGEN_EMIT_PAIRS_H
#define AD_CODEGEN_EMIT_PAIRS_H

#include "Emit/Lanes.h"
#include "Model/LoopSpace.h"

namespace mlir::ad::codegen {

/// Reads nothing outside the span from the first lane that is on to the last.
Value loadAlternate(Lanes &lanes, Type element, Value pointer, Value mask);
/// Stores the lanes of `even` and `odd` in turn. If `odd` is null, its places stay as they are.
void storeAlternate(Lanes &lanes, Value even, Value odd, Value pointer, Value mask);
/// The one other write of `nest` that assigns the elements next to those that `write` assigns.
const Access *findPartner(const Nest &nest, const LoopSpace &space, const Access &write);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_EMIT_PAIRS_H
