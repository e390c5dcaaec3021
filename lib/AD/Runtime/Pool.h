#ifndef AD_RUNTIME_POOL_H
#define AD_RUNTIME_POOL_H

#include <cstdint>

namespace mlir::ad {

/// The bytes that `allocatePooled` really gives. Sizes come in four steps for each doubling.
int64_t pooledCapacity(int64_t bytes);
/// Gives every idle block back to the system.
void clearPool();

} // namespace mlir::ad

#endif // AD_RUNTIME_POOL_H
