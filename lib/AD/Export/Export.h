// The forms in which derived code goes to another compiler. Our own back end never sees them.

#ifndef AD_EXPORT_EXPORT_H
#define AD_EXPORT_EXPORT_H

#include "mlir/IR/Operation.h"

namespace mlir::ad {

/// Makes a named op of each `linalg.generic` that is a product or a convolution. One that fits
/// none gets the usual order of loops: those of the result, and then those that it sums over.
void nameContractions(Operation *root);

/// Outside loops, makes each sum start from zeros, and adds its old start afterwards. IREE cannot
/// compile every fusion of a reduction with the op that gives its start.
void startSumsFromZero(Operation *root);

/// Cuts off the end of an image that a lone window does not reach. IREE would take the image's size
/// for that of the window, and refuse the op.
void trimLoneWindows(Operation *root);

/// Unrolls the loops over the taps of a small window, turns reversed indexing maps into gathers,
/// and keeps a convolution from computing a border that is dropped.
void simplifyWindows(Operation *root);

/// Replaces an `ad.scatter_add` or an `ad.scatter` by the most parallel form that it can afford.
/// With `forIree`, that is IREE's own op where upstream has only loops.
void lowerScatter(Operation *scatter, bool forIree);

} // namespace mlir::ad

#endif // AD_EXPORT_EXPORT_H
